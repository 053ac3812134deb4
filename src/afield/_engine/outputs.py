"""What the finished model said of the run's images. The report is drawn from this."""

from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from afield._data.dataset import Dataset, Item
from afield._files import damaged
from afield._model.tensor_file import read_tensors, write_tensors

FORMAT = 1
ROLES = ("validation", "target", "test")
_KEPT_ROWS, _KEPT_DIRECTIONS = 400, 32


class Outputs(NamedTuple):
    """Of one role's images, in the dataset's order."""

    predicted: Tensor
    confidence: Tensor
    rows: Tensor  # a random few...
    features: Tensor  # ...and their features


def write_outputs(path: Path, by_role: dict[str, Outputs]) -> None:
    """Keeps only the main directions of the features, which is all that a picture needs."""
    unit = {
        role: torch.nn.functional.normalize(outputs.features[:_KEPT_ROWS])
        for role, outputs in by_role.items()
    }
    joined = torch.cat([*unit.values()]).nan_to_num()
    directions = torch.linalg.svd(joined - joined.mean(0), full_matrices=False).Vh
    tensors: dict[str, Tensor] = {}
    for role, outputs in by_role.items():
        kept = outputs._replace(
            rows=outputs.rows[:_KEPT_ROWS], features=unit[role] @ directions[:_KEPT_DIRECTIONS].T
        )
        tensors |= {f"{role}/{name}": value for name, value in kept._asdict().items()}
    write_tensors(path, tensors, FORMAT)


def read_outputs(path: Path, dataset: Dataset, labels: int) -> dict[str, Outputs]:
    tensors, by_role = read_tensors(path, FORMAT)[0], {}
    for role in ROLES:
        try:
            outputs = Outputs(*(tensors[f"{role}/{name}"] for name in Outputs._fields))
        except KeyError as error:
            raise damaged(path, f"it lacks {error}") from None
        count = len(getattr(dataset, role))
        inside = (outputs.predicted < labels).all() and (outputs.rows < count).all()
        if len(outputs.predicted) != count or not inside:
            raise damaged(path, "it does not fit the run's images and classes")
        by_role[role] = outputs
    return by_role


def write_matches(path: Path, matches: dict[int, Tensor]) -> None:
    """For a few rows of the queries, the rows of their best matches in the gallery."""
    write_tensors(path, {f"query/{row}": found for row, found in matches.items()}, FORMAT)


def read_matches(path: Path, dataset: Dataset) -> list[tuple[Item, list[Item]]]:
    try:
        return [
            (dataset.test[int(name.removeprefix("query/"))], [dataset.gallery[r] for r in rows])
            for name, rows in read_tensors(path, FORMAT)[0].items()
        ]
    except (IndexError, TypeError, ValueError):
        raise damaged(path, "it does not fit the run's images") from None
