"""Labels that `evaluate` was given for a run's own target become that run's verdict."""

from pathlib import Path

from afield._adapt.images import as_items
from afield._console import log
from afield._data.dataset import Item, load_dataset
from afield._data.reading import read_path, unify_classes
from afield._data.records import Columns
from afield._engine import run_folder
from afield._engine.outputs import read_outputs
from afield._errors import RunError, UserError
from afield._files import write_atomically, write_json
from afield._judgement.estimate import verdict_on
from afield._judgement.measure import FEWEST_LABELS, with_verdict
from afield._model.card import load_card, load_marks
from afield._model.knowledge import mark_of
from afield._report.page import report
from afield._tasks.publish import scores_of

_MOSTLY = 0.9


def record_labels(run: Path, path: str, root: str | None, columns: Columns) -> None:
    """The model is not changed. Where the run cannot be, that is only a warning."""
    if not all((run / name).is_file() for name in (run_folder.METRICS, run_folder.IMAGES)):
        return
    try:
        _record(run, path, root, columns)
    except (UserError, RunError) as error:
        log.warning(f"The run's own figures are not brought up to date. {error}")


def _record(run: Path, path: str, root: str | None, columns: Columns) -> None:
    card, dataset = load_card(run), load_dataset(run / run_folder.IMAGES)
    if card.task != "classify" or all(item.label is not None for item in dataset.target):
        return
    reading = read_path(path, root=root, classes=card.classes, columns=columns)
    learnt = load_marks(run)
    unify_classes([reading], card.classes)
    open_to_it = [item for item in dataset.target if mark_of(item.digest) not in learnt]
    given = {i.digest: i.label for i in as_items((r for r in reading.records if r.label), {})}
    labelled = [item for item in open_to_it if item.digest in given]
    if not labelled or len(labelled) < min(FEWEST_LABELS, len(open_to_it)):
        return
    if _were_chosen(run, labelled, dataset.target):
        log.warning(
            "These images were chosen to teach, so they are harder than most and do not measure"
            f" the target. Give them to afield adapt, and measure with {run_folder.TO_LABEL}."
        )
        return
    given = {item.digest: given[item.digest] for item in labelled}
    target = [item._replace(label=given.get(item.digest, item.label)) for item in dataset.target]
    outputs = read_outputs(run / run_folder.OUTPUTS, dataset, len(card.labels))["target"]
    scores, metrics = scores_of(card, target, *outputs[:2]), run_folder.read_metrics(run)
    if scores["images"] < metrics.get("adapted", {}).get("random_labels", 0):
        return
    with run_folder.locked(run):
        write_atomically(run / run_folder.IMAGES, dataset._replace(target=target).to_json())
        metrics = with_verdict(metrics | {"target": scores}, len(open_to_it))
        write_json(run / run_folder.METRICS, metrics)
    if (run / run_folder.REPORT).is_file():
        report(run)
    held, outcome = metrics.get("measured", {}).get("estimate_held"), ""
    if held is False:
        outcome = " The estimate was wrong."
    elif held and verdict_on(metrics["estimate"]) != "unknown":
        outcome = " The estimate agrees with it."
    log.info(f"The metrics and report of {run} now give the measured figure.{outcome}")


def _were_chosen(run: Path, labelled: list[Item], target: list[Item]) -> bool:
    """Whether they fill the list to teach from its start, and not the random order."""
    if not (run / run_folder.TO_TEACH).is_file():
        return False
    listed = read_path(str(run / run_folder.TO_TEACH), labels=False).records
    chosen = {record.path for record in listed}
    random = set(sorted({item.digest for item in target})[: int(len(labelled) / _MOSTLY)])
    is_random = sum(item.digest in random for item in labelled) >= _MOSTLY * len(labelled)
    return not is_random and sum(i.path in chosen for i in labelled) >= _MOSTLY * len(labelled)
