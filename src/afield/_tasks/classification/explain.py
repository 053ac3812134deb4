"""What a report needs to show why a classifier predicts as it does, and suspect labels."""

import csv
import io
from pathlib import Path

import numpy as np

from afield._arrays import Array, top_k, unit_rows
from afield._encoders.features import Features
from afield._evaluation.suspects import find_suspects
from afield._files import write_atomically
from afield._images.decode import Unreadable
from afield._images.parallel import decode_each
from afield._store import run_folder
from afield._store.dataset import Dataset, Item, label_indices, sample_by_class
from afield._store.label_files import inert_label
from afield._store.model import FittedModel
from afield._store.outputs import Explanations, Outputs, Suspects, write_explanations
from afield._tasks.classification.cases import choose_cases

_NEAREST = 3
_MOST_SOURCES, _MOST_TO_ENCODE = 20_000, 1000  # with their features at hand, and without


def explain(
    folder: Path, model: FittedModel, features: Features, data: Dataset, outputs: dict[str, Outputs]
) -> None:
    """Every rank calls this. Target and test labels only pick the images to show."""
    sources, classes = data.train + data.validation, model.card.classes
    most = _MOST_SOURCES if features.are_preloaded else _MOST_TO_ENCODE
    checked = np.array(sample_by_class(sources, most), np.int64)
    items = [sources[row] for row in checked]
    known = features.of(items)

    def write() -> None:
        found = find_suspects(known, label_indices(items, classes), len(classes))
        suspects, trained = found._replace(rows=checked[found.rows]), checked < len(data.train)
        unit, count = unit_rows(known[trained]), min(_NEAREST, int(trained.sum()))
        nearest = {
            role: (own.rows, checked[trained][top_k(own.features @ unit.T, count)])
            for role, own in outputs.items()
        }
        heat = heat_of_cases(model, features, data, outputs)
        explanations = Explanations(nearest, heat, suspects, len(checked))
        write_explanations(folder / run_folder.EXPLANATIONS, explanations)
        if sources:
            _write_suspects(folder / run_folder.SUSPECTS, suspects, sources, classes)

    features.ranks.on_first(write)


def heat_of_cases(
    model: FittedModel, features: Features, data: Dataset, outputs: dict[str, Outputs]
) -> dict[str, tuple[Array, Array]]:
    """For one role, some rows and their maps. An image that can no longer be read gets none."""
    if not (cases := choose_cases(model.card, data, outputs)):
        return {}
    items = [getattr(data, cases.role)[row] for row in cases.rows]
    decoded = decode_each([(item.digest, item.path) for item in items], model.card.preprocessing)
    found = zip(cases.rows, decoded, strict=True)
    if not (pixels := {row: own for row, own in found if not isinstance(own, Unreadable)}):
        return {}
    rows = model.neck.rows(features.of([getattr(data, cases.role)[row] for row in pixels]))
    pairs = zip(model.routes(rows), pixels.values(), strict=True)
    maps = [features.encoder.heat_maps(model.in_use[head], own[None]) for head, own in pairs]
    return {cases.role: (np.array([*pixels]), np.concatenate(maps))}


def _write_suspects(path: Path, found: Suspects, sources: list[Item], classes: list[str]) -> None:
    table = io.StringIO()
    writer = csv.writer(table)
    writer.writerow(("path", "label", "suggested", "score"))
    for row, suggested, score in zip(*(column.tolist() for column in found), strict=True):
        labels = map(inert_label, (str(sources[row].label), classes[suggested]))
        writer.writerow((sources[row].path, *labels, f"{score:.3f}"))
    write_atomically(path, table.getvalue())
