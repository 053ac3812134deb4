"""Label Studio's exports: JSON with whole tasks, and JSON-MIN and CSV with a row an annotation."""

import contextlib
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from afield._errors import UserError
from afield._readers import column_names as known
from afield._readers.documents import Row, object_at, objects_in, parse_json
from afield._readers.exports.export import Export, columns_of
from afield._readers.records import is_image_name, words_of
from afield._readers.tables import SEVERAL, Table, cell_text

_TOOL = "a Label Studio export"
_ADDED = {"afielddrawn", "id", "annotator", "annotationid", "createdat", "updatedat", "leadtime"}
_ADDED_BY_ENTERPRISE = {"agreement", "history"}
_DEEPEST = 32  # levels of a taxonomy
_EARLIER = {  # words in the name of a column that was imported
    *("old", "orig", "original", "imported", "initial", "previous", "prev", "source", "folder"),
    *("pred", "predicted", "prediction", "suggested", "auto", "model", "guess"),
}


def read_tasks(file: Path, tasks: list[Row]) -> Export | None:
    if not any(isinstance(task.get("data"), dict) for task in tasks):
        return None
    rows, controls, imported = [], _Controls(), Row()
    for task in tasks:
        data = task["data"] if isinstance(task.get("data"), dict) else task
        imported |= data
        for annotation in _annotations(task) or [{}]:
            values: dict[str, list[Row]] = {}
            for result in objects_in(annotation.get("result")):
                name = str(result.get("from_name", "choice"))
                values.setdefault(name, []).append(object_at(result, "value"))
            by = annotation.get("completed_by")
            answers = {name: cell for name in values if (cell := controls.read(name, values[name]))}
            rows.append({**data, "annotator": object_at(by).get("id", by), **answers})
    export = Export(file, *columns_of(file, rows), tool=_TOOL, objects=controls.objects)
    export.answers = controls.best()
    export.imported = _label_among(name for name in imported if name not in export.answers)
    return export


def is_flat_export(names: Iterable[str]) -> bool:
    found = _ADDED.intersection(map(known.plain, names))
    return "annotator" in found and not found.isdisjoint(("annotationid", "leadtime"))


def read_flat_rows(file: Path, rows: list[Row], in_order: bool = True) -> Export:
    """JSON-MIN puts a task's data before its `id`, and the answers after it."""
    controls, after_id = _Controls(), set()
    for row in rows:
        keys = list(row)
        if in_order and "id" in keys[1:] and "annotator" in keys:
            after_id |= set(keys[keys.index("id") + 1 : keys.index("annotator")])
        for name, value in row.items():
            if values := objects_in(value if isinstance(value, list) else [value]):
                row[name] = controls.read(name, values) or value
    export = Export(file, *columns_of(file, rows), tool=_TOOL, objects=controls.objects)
    free = [
        name
        for name, cells in zip(export.names, export.columns, strict=True)
        if known.plain(name) not in {*_ADDED, *_ADDED_BY_ENTERPRISE, *known.DOMAIN, *known.SPLIT}
        and any(cells)
        and not any(is_image_name(cell.partition("?")[0]) for cell in cells[:20])
    ]
    # A lone choice is written as plain text, just as the imported data is.
    plain = [name for name in free if name not in controls.objects]
    answered = [name for name in plain if name in after_id]
    if controls.objects and not answered:
        export.answers = controls.whole or _as_in_template(plain) or controls.objects
    elif len(answered) == 1:
        export.answers = answered
    else:
        export.answers = controls.whole or _likely_answers(export, answered or plain)
    export.imported = _label_among(name for name in free if name not in export.answers)
    return export


def read_flat_table(table: Table) -> Export:
    rows = [
        {name: _parsed(table.file, cell) for name, cell in zip(table.names, row, strict=True)}
        for row in zip(*table.columns, strict=True)
    ]
    return replace(read_flat_rows(table.file, rows, in_order=False), lines=table.lines)


class _Controls:
    """The controls that gave labels, by whether they label a whole image or its regions."""

    def __init__(self) -> None:
        self.whole: list[str] = []
        self.objects: list[str] = []

    def best(self) -> list[str]:
        return self.whole or self.objects

    def read(self, name: str, values: list[Row]) -> str:
        found: list[str] = []
        for value in values:
            for kind, own in value.items():
                if kind in ("choices", "taxonomy") or kind.endswith("labels"):
                    is_region = kind.endswith("labels") or not {"x", "points"}.isdisjoint(value)
                    labels = _leaves(own) if kind == "taxonomy" else cell_text(own).split(SEVERAL)
                    if any(labels) and name not in self.whole + self.objects:
                        (self.objects if is_region else self.whole).append(name)
                    found += labels
                elif kind in ("rating", "number", "text"):
                    found.append(cell_text(own))
        return SEVERAL.join(dict.fromkeys(filter(None, found)))


def _annotations(task: Row) -> list[Row]:
    """Those that count. A task's predictions and drafts are elsewhere in it."""
    done = [
        own
        for own in objects_in(task.get("annotations") or task.get("completions"))
        if not own.get("was_cancelled") and not own.get("skipped")
    ]
    return [own for own in done if own.get("ground_truth")] or done


def _leaves(taxonomy: Any) -> list[str]:
    """The end of each chosen path that no other goes on from."""
    chosen = taxonomy if isinstance(taxonomy, list) else []
    paths = [tuple(cell_text(path).split(SEVERAL)) for path in chosen]
    above = {path[:depth] for path in paths for depth in range(1, min(len(path), _DEEPEST))}
    return [path[-1] for path in paths if path not in above]


def _likely_answers(export: Export, names: list[str]) -> list[str]:
    """Where a table does not say which of its columns were imported."""
    for ids in (name for name in export.names if known.plain(name) == "annotationid"):
        idle = [n for n, cell in enumerate(export.column(ids)) if not cell]
        names = [name for name in names if not any(export.column(name)[n] for n in idle)]
    names = [name for name in names if _EARLIER.isdisjoint(words_of(name))]
    if template := _as_in_template(names):
        return template
    usual = [name for name in names if known.is_label_column(known.plain(name))]
    if len(usual) != 1:
        return usual or names
    # Another column with the same classes is the control that corrects them.
    classes = {name for name in export.classes_in(usual[0]) if not name.isdigit()}
    return [n for n in names if n not in usual and classes & export.classes_in(n)] or usual


def _as_in_template(names: list[str]) -> list[str]:
    """What Label Studio's own template calls its control."""
    return [name for name in names if name.lower() == "choice"]


def _label_among(names: Iterable[str]) -> str | None:
    usual = [name for name in names if known.is_label_column(known.plain(name))]
    return min(usual, key=lambda name: name.lower() != "label", default=None)


def _parsed(file: Path, cell: str) -> Any:
    if cell.startswith(("[{", '{"')):
        with contextlib.suppress(UserError):
            return next(parse_json(file, cell))
    return cell
