"""A model's outputs for labelled images, from a run or an ONNX file alike."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from afield._console import log, progress
from afield._errors import UserError, first_few
from afield._images.decode import Unreadable
from afield._images.near_copies import near_sets, sketches_of
from afield._labels.reading import read_table
from afield._labels.samples import joined
from afield._predict.model import Model, Scoring
from afield._predict.predictor import Outputs
from afield._store.dataset import Item
from afield._tasks.base import Task
from afield._tasks.scoring import check_unlearnt, labelled_in


def outputs_for(model: Model, items: Sequence[Item], skipped: dict[str, str]) -> dict[str, Outputs]:
    """By digest, each with one row. `skipped` gains the images that cannot be read."""

    def rows(outputs: Outputs) -> Iterator[Outputs]:
        kept = {name: outputs[name] for name in model._names if name in outputs}
        count = len(next(iter(kept.values())))
        return ({name: own[n] for name, own in kept.items()} for n in range(count))

    paths, found = {item.digest: item.path for item in items}, {}
    with progress("Predicting", len(paths)) as advance:
        for digest, (path, row) in zip(
            paths, model._predictor.each(paths.values(), rows), strict=True
        ):
            if isinstance(row, Unreadable):
                log.warning(f"Skipping {path}: {row}.")
                skipped[str(path)] = str(row)
            else:
                found[digest] = row
            advance()
    return found


def stacked(rows: dict[str, Outputs], items: Sequence[Item]) -> Outputs:
    return {name: np.stack([rows[i.digest][name] for i in items]) for name in rows[items[0].digest]}


def grouped(items: Sequence[Item]) -> list[Item]:
    """Copies and near copies join the groups that the table gave."""
    members: dict[str, list[str]] = {}
    for item in items:
        members.setdefault(f"group {item.group}" if item.group else item.digest, []).append(
            item.digest
        )
    near = near_sets(sketches_of({item.digest: item.path for item in items})[0])
    first_of = joined([*members.values(), *near])
    return [item._replace(group=first_of[item.digest]) for item in items]


def evaluate_exported(task: Task, model: Model, path: str, asked: Scoring) -> dict[str, Any]:
    predictor = model._predictor
    table = read_table(path, asked.root, asked.columns, predictor.classes, {}, to_score=True)
    items, skipped = labelled_in(table), dict(table.unreadable)
    learnt = predictor.learnt_among(item.digest for item in items)
    rows = outputs_for(model, [item for item in items if item.digest not in learnt], skipped)
    check_unlearnt(items := [item for item in items if item.digest in rows], learnt, table.path)
    scores = task.scores(predictor.labels, grouped(items), stacked(rows, items))
    if not scores["images"]:
        raise UserError(f"{table.path} has none of the classes {first_few(predictor.classes)}.")
    about = {"random": asked.random, "guarantee": None, "training_score": False}
    return scores | about | {"skipped": skipped}
