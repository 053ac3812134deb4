"""From a list or table, in any format, to records whose files are found."""

import os
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from afield._data.columns import read_table
from afield._data.delimited import find_header, find_start, read_delimited
from afield._data.finder import Finder
from afield._data.json_tables import read_json_table
from afield._data.lists import read_list
from afield._data.parquet import read_parquet
from afield._data.records import Columns, Reading, Split, is_image_name
from afield._data.tables import Table, read_label_text
from afield._errors import UserError, first_few

_MAY_MEAN_NONE = {"-1", "-1.0", "#n/a", "n/a", "nan", "null", "<na>", "?", "#ref!", "#value!"}
MAY_BE_UNLABELLED = "may mean unlabelled"


def read_label_file(
    file: Path,
    finder: Finder,
    columns: Columns,
    classes: Collection[str],
    labels: bool,
    domain: str,
    split: Split | None = None,
) -> Reading:
    content = _load(file, finder, columns)
    if isinstance(content, Table):
        reading = read_table(content, finder, columns, classes, labels, domain, split)
        reading.is_predictions = {"label", "confidence", "error"} <= set(content.names)
    else:
        reading = read_list(file, content, classes, labels, domain, split)
    _locate(reading, finder)
    if labels:
        _doubt_labels(reading)
    return reading


def _load(file: Path, finder: Finder, columns: Columns) -> Table | str:
    """A table, or the text of a list."""
    suffix = file.suffix.lower()
    if suffix == ".parquet":
        return read_parquet(file)
    text = read_label_text(file)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return read_json_table(file, text)
    if start := find_header(text, columns.image):
        return read_delimited(file, text, start)
    if suffix not in (".csv", ".tsv"):
        return text
    start = find_start(text, is_image_name)
    if start.has_header and not any(map(is_image_name, text[:100_000].replace(",", " ").split())):
        start = find_start(text, lambda cell: bool(finder.probe([cell])))
    return read_delimited(file, text, start)


def _locate(reading: Reading, finder: Finder) -> None:
    rows = reading.records
    found = finder.find(reading.path, rows)
    example = next(((row.path, path) for row, path in zip(rows, found, strict=True) if path), None)
    if example and example[1] != finder.as_written(example[0]):
        reading.layout += f"; {example[0]} is {example[1]}"
    reading.records = [
        row._replace(path=path or finder.as_written(row.path))
        for row, path in zip(rows, found, strict=True)
    ]
    missing = [row.path for row, path in zip(reading.records, found, strict=True) if not path]
    if not missing:
        return
    message = (
        f"{reading.path}: {len(missing):,} of {len(rows):,} files are missing, such as "
        f"{first_few((path[:200] for path in missing), 3)}. Its paths were tried from"
        f" {os.path.abspath(finder.root)};"
    )
    if example:
        reading.notes.append(f"{message} put the files back, or remove their rows.")
    else:
        raise MissingImages(f"{message} --root names another folder.")


class MissingImages(UserError):
    """None of a label file's images is there."""


def _doubt_labels(reading: Reading) -> None:
    given = defaultdict(set)
    for record in reading.records:
        if record.label is not None:
            given[record.path].add(record.label)
    if disputed := [
        f"{path} ({' and '.join(sorted(own))})" for path, own in given.items() if len(own) > 1
    ]:
        reading.notes.append(
            f"{reading.path} gives images two different labels, and they count under both"
            f" ({len(disputed):,}): {first_few(disputed, 3)}. Keep one row for each."
        )
    labels = {record.label for record in reading.records}
    if odd := sorted(label for label in labels if label and label.lower() in _MAY_MEAN_NONE):
        reading.notes.append(
            f"{reading.path}: the label {first_few(map(repr, odd))} is read as a class, but"
            f" {MAY_BE_UNLABELLED}. If it does, leave it empty."
        )
