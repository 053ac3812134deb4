"""`compare`: several models on the same labelled images, with paired intervals."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from afield._arrays import Array
from afield._console import log
from afield._errors import UserError, first_few
from afield._evaluation.resampling import interval
from afield._labels.reading import read_table
from afield._names import as_text, class_key, finder_among
from afield._pipeline.predict import load
from afield._predict.exported import is_exported
from afield._predict.model import Model
from afield._predict.sources import StrPath, scratch
from afield._readers.notebook.in_memory import Data, as_paths
from afield._readers.records import Columns
from afield._report.comparison import check_page_name, write_comparison
from afield._store.card import UNKNOWN
from afield._store.dataset import Item
from afield._store.state import short_checksum
from afield._tasks.answers import grouped, outputs_for, stacked
from afield._tasks.base import Scorer, Task
from afield._tasks.scoring import labelled_in
from afield._tasks.table import task_of

_MOST_CHANGED = 200


def compare(
    models: Sequence[StrPath],
    *,
    on: Data,
    out: StrPath | None = None,
    root: StrPath | None = None,
    image_column: str | None = None,
    label_column: str | None = None,
    group: str | None = None,
    device: str | None = None,
) -> dict[str, Any]:
    """Score several models on the same labelled images, and tell whether they really differ.

    An image that any of them learnt from is left out for all.

    Args:
        models: Two or more, of one task. Each is a `Run`, a model's folder, an .onnx file or
            "hf://OWNER/NAME". The others are set against the first.
        on: Labelled images, in any form that `train` takes, or a list with those of each site.
            Arrays must be RGB, not OpenCV's BGR.
        out: An .html file to write, which shows the images whose answers changed.
        root: Where the paths in a table start.
        image_column, label_column: The columns of a table that hold the images and the labels.
        group: A column, such as a patient, whose rows are not independent.
        device: "auto", which is the default, "cpu", "cuda", "cuda:N" or "mps".

    Returns:
        The dict that `afield compare --json` prints. Each of its "models" has an "accuracy". Each
        of its "differences" has the gain in "accuracy" over the first, and the "low" and "high" of
        its 95% interval. For tags the score is "macro_f1", and for numbers "mae". If
        "lacks_taught", target images that taught a model were left out, and the rest are easier.

    Example:
        >>> later = afield.adapt("runs/lima", target="photos/oslo", out="runs/later")
        >>> gain = afield.compare(["runs/lima", later], on="photos/oslo")["differences"][0]
        >>> gain["low"] <= gain["accuracy"] <= gain["high"]
        True
    """
    if isinstance(models, str | os.PathLike) or len(models) < 2:
        raise UserError("Name two models or more to compare. evaluate scores one.")
    check_page_name(Path(out) if out else None)
    names, start = [os.fspath(own) for own in models], os.fspath(root) if root else None
    loaded = [
        load(own, device="auto" if is_exported(Path(own)) else device or "auto") for own in names
    ]
    task = _one_task(names, loaded)
    columns = Columns(image_column, label_column, group, task.labels)
    with scratch() as folder:
        items, skipped = _read(as_paths(on, folder, "images", start), start, columns, loaded)
        given, items = items, _unlearnt(items, loaded)
        taught = frozenset[int]().union(*(model._predictor.learnt for model in loaded))
        if not task.labels:
            _check_classes(items, names, loaded)
        rows = [outputs_for(model, items, skipped) for model in loaded]
        if not (items := [item for item in items if all(item.digest in own for own in rows)]):
            raise UserError("None of the images can be read.")
        items = grouped(items)
        scorers = [
            task.scorer(model._predictor.labels, items, stacked(own, items))
            for model, own in zip(loaded, rows, strict=True)
        ]
        result = {
            "task": task.name,
            "metric": task.headline,
            "images": len(items),
            "left_out": len(given) - len(items),
            "lacks_taught": any(short_checksum(item.digest) in taught for item in given),
            "skipped": skipped,
            "models": [
                {"path": name, "model": model._predictor.checksum, **_figures(task, items, own)}
                for name, model, own in zip(names, loaded, scorers, strict=True)
            ],
            "differences": [
                {"path": name, **_figures(task, items, own, scorers[0])}
                | _changes(items, own, scorers[0])
                for name, own in zip(names[1:], scorers[1:], strict=True)
            ],
        }
        if out:
            title, decoding = task.metrics[task.headline], loaded[0]._predictor.decoding
            write_comparison(result, title, task.lower_is_better, Path(out), decoding)
    return result


def _one_task(names: list[str], models: list[Model]) -> Task:
    task = task_of(models[0])
    for name, model in zip(names, models, strict=True):
        if not (own := task_of(model)).keeps_head:
            raise UserError(f"{name} matches {own.labels_are}. Score each model with evaluate.")
        if own is not task:
            raise UserError(f"{names[0]} gives {task.labels_are}, and {name} {own.labels_are}.")
        if task.labels and (odd := {*model.classes} ^ {*models[0].classes}):
            raise UserError(f"Only one of {names[0]} and {name} knows {first_few(sorted(odd))}.")
    return task


def _read(
    paths: list[str], root: str | None, columns: Columns, models: list[Model]
) -> tuple[list[Item], dict[str, str]]:
    """Each image's domain is its site. One of a class that no model can give is left out."""
    if not paths:
        raise UserError("Name the labelled images to compare on, with --on.")
    labels = {class_key(name): name for own in models[::-1] for name in own._predictor.labels}
    items, skipped = list[Item](), dict[str, str]()
    for path in paths:
        table = read_table(path, root, columns, sorted(labels.values()), {}, to_score=True)
        own, skipped = labelled_in(table), skipped | table.unreadable
        if len(paths) > 1 and not {i.domain for i in own}.isdisjoint(i.domain for i in items):
            own = [item._replace(domain=as_text(path)) for item in own]
        items += own
    if not columns.kind and UNKNOWN not in labels:
        if strays := sorted({str(i.label) for i in items if class_key(str(i.label)) not in labels}):
            log.warning(f"Left out, because no model has their class: {first_few(strays)}.")
        items = [item for item in items if item.label not in strays]
    return items, skipped


def _check_classes(items: list[Item], names: list[str], models: list[Model]) -> None:
    shown = {str(item.label) for item in items}
    for name, labels in zip(names, (model._predictor.labels for model in models), strict=True):
        class_of = finder_among(labels)
        if UNKNOWN not in labels and (lacked := {c for c in shown if class_of(c) is None}):
            if lacked == shown:
                raise UserError(f"{name} has none of the classes {first_few(sorted(shown))}.")
            log.warning(f"{name} lacks {first_few(sorted(lacked))}, so it gets those images wrong.")


def _unlearnt(items: list[Item], models: list[Model]) -> list[Item]:
    digests = [item.digest for item in items]
    learnt = set[str]().union(*(model._predictor.learnt_among(digests) for model in models))
    kept = [item for item in items if item.digest not in learnt]
    if not kept:
        raise UserError(
            "No image is left to compare on: each has a class that no model knows, or a label that"
            " one of them learnt from."
        )
    if count := len(items) - len(kept):
        log.warning(f"Left out, as a model learnt from their labels: {count:,} images.")
    return kept


def _figures(
    task: Task, items: list[Item], scorer: Scorer, first: Scorer | None = None
) -> dict[str, Any]:
    """Its scores, or their differences from those of the `first`."""
    groups, domains = (
        np.array(own) for own in zip(*((i.group, i.domain) for i in items), strict=True)
    )

    def figure(
        rows: Array, ours: Callable[[Array], float], theirs: Callable[[Array], float] | None
    ) -> dict[str, Any]:
        def score(some: Array) -> float:
            return ours(rows[some]) - (theirs(rows[some]) if theirs else 0)

        value, low, high = interval(score, groups[rows], is_share=not task.plain_metrics)
        low = low if first else max(low, 0)
        return {task.headline: value, "low": low, "high": high, "images": len(rows)}

    overall = scorer.overall, first and first.overall
    return figure(np.arange(len(items)), *overall) | {
        "per_class": {
            name: figure(rows, own, first and first.per_class[name][1])
            for name, (rows, own) in scorer.per_class.items()
        },
        "per_site": {
            name: figure(np.flatnonzero(domains == name), *overall)
            for name in dict.fromkeys(domains.tolist())
        },
    }


def _changes(items: list[Item], scorer: Scorer, first: Scorer) -> dict[str, Any]:
    """The largest first, with those for the worse and for the better in turn."""
    gaps = scorer.errors - first.errors
    rows = [
        n for n in np.argsort(-np.abs(gaps), kind="stable") if scorer.answers[n] != first.answers[n]
    ]
    worse, others = [n for n in rows if gaps[n] > 0], [n for n in rows if gaps[n] <= 0]
    return {
        "better": sum(bool(gaps[n] < 0) for n in rows),
        "worse": len(worse),
        "changed": [
            {
                "path": items[n].path,
                "label": items[n].label,
                "before": first.answers[n],
                "after": scorer.answers[n],
                "is": "worse" if gaps[n] > 0 else "better" if gaps[n] < 0 else "as wrong",
            }
            for n in (*worse[: _MOST_CHANGED // 2], *others[: _MOST_CHANGED // 2])
        ],
    }
