"""From a list or table, in any format, to records whose files are found."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from afield._errors import UserError, first_few
from afield._readers.columns.table import read_table
from afield._readers.delimited import find_header, find_start, read_delimited
from afield._readers.documents import read_xml
from afield._readers.exports import label_studio
from afield._readers.exports.answers import choose_answers
from afield._readers.exports.cvat import read_cvat
from afield._readers.exports.export import Export, export_of, place_images
from afield._readers.exports.voc import VOC, read_voc
from afield._readers.finder import Finder
from afield._readers.json_tables import read_json_table
from afield._readers.lists import read_list
from afield._readers.numbering import name_numbers
from afield._readers.parquet import read_parquet
from afield._readers.records import Columns, Reading, Split, are_predictions, is_image_name
from afield._readers.tables import Table, read_label_text

# What a spreadsheet or pandas writes where a lookup found nothing.
_NO_VALUE = {"#n/a", "#ref!", "#value!", "#name?", "#null!", "#div/0!", "#nv", "<na>"}
_MAY_MEAN_NONE = {
    *("-1", "-1.0", "n/a", "nan", "null", "?"),
    *("no_label", "unlabeled", "unlabelled", "_unlabeled"),
}


def read_label_file(
    file: Path,
    finder: Finder,
    columns: Columns,
    classes: Collection[str],
    labels: bool,
    domain: str,
    split: Split | None = None,
    content: Table | str | None = None,
) -> Reading:
    """`content` is the file's, if it is already loaded."""
    if content is None:
        content = load_label_file(file, finder, columns)
    if isinstance(content, Export):
        reading = _read_export(content, finder, columns, classes, labels, domain, split)
    elif isinstance(content, Table):
        reading = read_table(content, finder, columns, classes, labels, domain, split)
        reading.is_predictions = are_predictions(content.names)
    else:
        reading = read_list(file, content, labels, domain, split)
        if not columns.kind:
            name_numbers(reading, classes)
    _locate(reading, finder)
    if labels and not columns.kind:
        _doubt_labels(reading)
    return reading


def load_label_file(file: Path, finder: Finder, columns: Columns) -> Table | str:
    """A table, or the text of a list."""
    suffix = file.suffix.lower()
    if suffix == ".parquet":
        return read_parquet(file)
    if suffix == ".xml":
        return read_xml_table(file)
    text = read_label_text(file)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return read_json_table(file, text)
    if start := find_header(text, columns.image):
        table = read_delimited(file, text, start)
        is_export = label_studio.is_flat_export(table.names)
        return label_studio.read_flat_table(table) if is_export else table
    if suffix not in (".csv", ".tsv"):
        return text
    start = find_start(text, is_image_name)
    if start.has_header and not any(map(is_image_name, text[:100_000].replace(",", " ").split())):
        start = find_start(text, lambda cell: bool(finder.probe([cell])))
    return read_delimited(file, text, start)


def read_xml_table(file: Path) -> Table:
    root = read_xml(file)
    if image := read_voc(file, root):
        return export_of(file, VOC, [image])
    if export := read_cvat(file, root):
        return export
    raise UserError(
        f"{file} is XML, but neither CVAT's nor Pascal VOC's. Give its labels as a CSV with the"
        " columns path and label."
    )


def _read_export(
    export: Export,
    finder: Finder,
    columns: Columns,
    classes: Collection[str],
    labels: bool,
    domain: str,
    split: Split | None,
) -> Reading:
    place_images(export, finder.as_written)
    chosen, notes = columns.label, list[str]()
    with contextlib.suppress(*[] if labels else [UserError]):
        chosen, notes = choose_answers(export, columns.label, classes)
    columns = columns._replace(label=chosen)
    reading = read_table(export, finder, columns, classes, labels, domain, split)
    reading.notes += notes if labels else []
    if export.homes and not chosen:  # its columns are not the user's, and each name is one label
        reading.layout, reading.label_column = export.tool, None
    else:
        reading.layout = reading.layout.replace("a table", export.tool, 1)
    return reading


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
        raise MissingImages(f"{message} --root names another folder.", reading)


class MissingImages(UserError):
    """None of a label file's images is there."""

    def __init__(self, message: str, reading: Reading) -> None:
        super().__init__(message)
        self.reading = reading


def _doubt_labels(reading: Reading) -> None:
    if lost := [n for n, own in enumerate(reading.records) if str(own.label).lower() in _NO_VALUE]:
        shown = reading.records[lost[0]].label
        reading.notes.append(f"{reading.path}: rows with {shown} are unlabelled ({len(lost):,}).")
        for row in lost:
            reading.records[row] = reading.records[row]._replace(label=None)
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
            " may mean unlabelled. If it does, leave it empty."
        )
