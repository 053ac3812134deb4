"""The score of a model that learnt nothing: it always answers the commonest class."""

from collections import Counter

from afield._bench.cell import Cell
from afield._readers.moved import load_dataset
from afield._store import run_folder
from afield._tasks.table import task_named

NAME = "commonest class"


def commonest_scores(cell: Cell) -> dict[str, float]:
    """On a finished cell's scored images. It is their commonest class, which no constant beats."""
    if "constant" in cell.scores:  # of tags or numbers
        return {task_named(cell.metrics["task"]).headline: cell.scores["constant"]}
    dataset = load_dataset(cell.folder / run_folder.IMAGES)
    scored, known = getattr(dataset, cell.scored_role), set(dataset.classes)
    if "hos" in cell.scores:  # where every other class counts as one more
        counts = Counter(i.label if i.label in known else None for i in scored if i.label)
    else:
        counts = Counter(item.label for item in scored if item.label in known)
    if not counts:
        return {}
    return {"accuracy": max(counts.values()) / counts.total(), "balanced_accuracy": 1 / len(counts)}
