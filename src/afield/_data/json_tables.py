"""Label files in JSON: rows of objects, a map from image to label, Label Studio and COCO."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from afield._data.tables import Table, cell_text, check_size
from afield._errors import UserError

Row = dict[str, Any]
_SPACE = re.compile(r"\s*")
# Numbers stay as they were written.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda name: None)


def read_json_table(file: Path, text: str) -> Table:
    documents = list(_documents(file, text))
    rows = _rows(documents[0]) if len(documents) == 1 else documents
    if not all(isinstance(row, dict) for row in rows):
        raise UserError(
            f"{file} is not a table of images. Give it a list of objects, such as"
            ' [{"image": "1.jpg", "label": "dog"}].'
        )
    rows = [flat for row in rows for flat in _unnested(row)]
    names = list(dict.fromkeys(name for row in rows for name in row))
    check_size(file, len(rows), len(names))
    return Table(file, names, [[cell_text(row.get(name)) for row in rows] for name in names])


def _documents(file: Path, text: str) -> Iterator[Any]:
    """One for a JSON file, and one a line for JSON Lines."""
    end = 0
    while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
        try:
            document, end = _DECODER.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise UserError(
                f"{file}, line {error.lineno}: not valid JSON ({error.msg}). Export it again."
            ) from None
        except RecursionError:
            raise UserError(f"{file} is nested too deeply to be a table of images.") from None
        yield document


def _rows(document: Any) -> list[Any]:
    if isinstance(document, list):
        return [{"path": row} if isinstance(row, str) else row for row in document]
    if not isinstance(document, dict):
        return [document]
    if _objects(document.get("images")) and _objects(document.get("categories")):
        return _coco_rows(document)
    values = list(document.values())
    if values and all("." in key for key in document):
        return [
            {"path": key, **(own if isinstance(own, dict) else {"label": own})}
            for key, own in document.items()
        ]
    if (
        len(lists := [own for own in values if _objects(own)]) == 1
        and "annotations" not in document
    ):
        return list(lists[0])
    if values and all(isinstance(own, list) for own in values):  # a list for each column
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=False)]
    if values and all(isinstance(own, dict) for own in values):  # as pandas writes by default
        return [{name: own.get(key) for name, own in document.items()} for key in values[0]]
    return [document]


def _coco_rows(document: Row) -> list[Row]:
    names = {str(own.get("id")): own.get("name") for own in _objects(document["categories"])}
    labels: dict[str, dict[str, None]] = defaultdict(dict)
    for own in _objects(document.get("annotations")):
        labels[str(own.get("image_id"))][cell_text(names.get(str(own.get("category_id"))))] = None
    return [
        {**own, "label": list(labels[str(own.get("id"))])} for own in _objects(document["images"])
    ]


def _unnested(task: Row) -> list[Row]:
    """A row for each annotation of a Label Studio task. Any other row stays as it is."""
    if not isinstance(task.get("data"), dict):
        return [task]
    done = [own for own in _objects(task.get("annotations")) if not own.get("was_cancelled")]
    rows = []
    for annotation in done or [{}]:
        row = {**task["data"], "annotator": annotation.get("completed_by")}
        for result in _objects(annotation.get("result")):
            if isinstance(value := result.get("value"), dict) and "choices" in value:
                row[str(result.get("from_name", "choice"))] = value["choices"]
        rows.append(row)
    return rows


def _objects(value: Any) -> list[Row]:
    return [own for own in value if isinstance(own, dict)] if isinstance(value, list) else []
