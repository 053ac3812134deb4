"""Keeping labels that are no classes out of training and out of the scores."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence

from afield._errors import first_few
from afield._readers.column_names import ANNOTATOR, plain
from afield._readers.columns.label_kinds import Labels, kind_of
from afield._readers.columns.measurements import are_surely_measurements, may_be_measurements
from afield._readers.columns.tags import are_many
from afield._readers.records import Reading, Record
from afield._readers.tables import cell_key

_AS_CLASSES = "--set data.label_kind=classes"
_IF_WRONG = f"If each value is a class as it stands, train with {_AS_CLASSES}."
_AS_TAGS = "To learn them as tags, train with --task multilabel."
_CAUSES = {"measurements": "measurements", "images": "the names of images"}
_MENDS = {
    "measurements": "To predict the numbers, train with --task regression,",
    "images": "Give each image the name of its class,",
}


def screen_sources(readings: Sequence[Reading], classes: Collection[str] = ()) -> None:
    """Takes away the labels that are no classes, and sets `problem` where training must stop.

    `classes` are those that the user named. Of a table with tags, they choose the rows to learn.
    """
    learnt = [[r for r in reading.records if r.split != "test"] for reading in readings]
    counts = [_counts(records) for records in learnt]
    every = sum(counts, Counter[str]())
    for reading, records, cells in zip(readings, learnt, counts, strict=True):
        found = Labels("classes", {})
        if reading.label_column is not None:
            found = kind_of(cells, reading.label_column, classes, every - cells)
            if classes and found.kind in _CAUSES:
                found = Labels("classes", {})
            elif found.kind == "classes" and may_be_measurements(cells, reading.label_column):
                reading.notes.append(
                    f"{reading.path}: each of its {len(cells):,} numbers is read as a class, and"
                    " classes have no order. If they are measurements, pass --task regression."
                )
        if reading.problem and reading.hint not in reading.problem:  # why a table lies unread
            reading.problem += f" {reading.hint}"
        if records and not classes and not reading.problem:
            reading.problem = _problem(reading, found, cells) or _listed_often(reading, records)
            reading.task = reading.task or _task_for(reading, found, cells)
        _take_away(reading, found, is_test=False, advice=f" {_IF_WRONG}")
    known = {r.label for own in readings for r in own.records if r.label and r.split != "test"}
    for reading in readings:
        tested = _counts(record for record in reading.records if record.split == "test")
        if reading.label_column is not None and tested:
            _take_away(reading, kind_of(tested, reading.label_column, known), is_test=True)


def screen_held_out(reading: Reading, classes: Collection[str]) -> None:
    """The same for labels that are read for known classes. `problem` says why none is left."""
    cells, found = _counts(reading.records), Labels("classes", {})
    if reading.label_column is not None:
        found = kind_of(cells, reading.label_column, classes)
        _take_away(reading, found)
    if (cells or reading.several) and not any(record.label for record in reading.records):
        cause = _CAUSES.get(found.kind, "several for each image")
        reading.problem = reading.hint = f"The labels in {reading.path} are {cause}, not classes."


def _problem(reading: Reading, found: Labels, cells: Counter[str]) -> str:
    if found.kind in _CAUSES:
        return (
            f"The labels in {reading.path} are {_CAUSES[found.kind]}, not classes: it has"
            f" {len(cells):,} different ones, such as {_examples(cells)}."
            f" {_MENDS[found.kind]} or choose another column with --label-column. {_IF_WRONG}"
        )
    if found.kind == "tags":
        mixed = Counter({cell: cells[cell] for cell, own in found.tags.items() if len(own) > 1})
        return f"{_several(reading, mixed, cells.total())} {_IF_WRONG}"
    if are_many((mixed := Counter(reading.several)).total(), reading.labelled_rows):
        return (
            f"{_several(reading, mixed, reading.labelled_rows)} To train on all the rows"
            f" that have one label, pass {_AS_CLASSES}."
            + " If the folders are the classes, pass --layout classes."
            * os.path.isdir(reading.path)
        )
    return ""


def _task_for(reading: Reading, found: Labels, cells: Counter[str]) -> str:
    """Spaces and commas may also stand in the name of a class."""
    if reading.has_class_folders:
        return ""
    if found.kind == "measurements":
        return "regression" * are_surely_measurements(cells, reading.label_column or "")
    plain = sum(
        cells[cell]
        for cell, own in found.tags.items()
        if len(own) > 1 and (cell[0] in "[({" or ";" in cell or "|" in cell)
    )
    rows = max(cells.total(), reading.labelled_rows)
    return "multilabel" * bool(rows and are_many(plain + sum(reading.several.values()), rows))


def _several(reading: Reading, mixed: Counter[str], rows: int) -> str:
    return (
        f"{reading.path} gives several labels to {mixed.total():,} of {rows:,} images, such as"
        f" {_examples(mixed)}. {_AS_TAGS} For a classifier, give each image one label, or name"
        " with --classes those to learn from the images that have only one."
    )


def _listed_often(reading: Reading, records: list[Record]) -> str:
    """Of a table with a row for each tag of an image. People who disagree are another matter."""
    if reading.label_column is None or any(plain(name) in ANNOTATOR for name in reading.columns):
        return ""
    given = defaultdict(set)
    for record in records:
        if record.label is not None:
            given[record.path].add(cell_key(record.label))
    often = [path for path, own in given.items() if len(own) > 1]
    if not are_many(len(often), len(given)):
        return ""
    return (
        f"{reading.path} gives several labels to {len(often):,} of {len(given):,} images, in a row"
        f" each, such as {often[0]}. {_AS_TAGS} For a classifier, keep one row for each"
        f" image, or count an image under each of its labels with {_AS_CLASSES}."
    )


def _take_away(
    reading: Reading, found: Labels, is_test: bool | None = None, advice: str = ""
) -> None:
    """From the rows of the test split, from the others, or with None from all."""
    if found.kind not in _CAUSES and not found.tags:
        return
    lost = []
    for row, record in enumerate(reading.records):
        if record.label is None or is_test == (record.split != "test"):
            continue
        tags = [] if found.kind in _CAUSES else found.tags.get(record.label, [record.label])
        reading.records[row] = record._replace(label=tags[0] if len(tags) == 1 else None)
        if len(tags) > 1 or found.kind in _CAUSES:
            lost.append(record)
    if lost and not reading.problem:
        cause = f"{_CAUSES[found.kind]} for" if found.kind in _CAUSES else "several"
        shown = first_few((f"{record.path} ({str(record.label)[:80]})" for record in lost), 3)
        reading.notes.append(
            f"{reading.path}: rows with {cause} labels count as unlabelled ({len(lost):,}):"
            f" {shown}.{advice}"
        )


def _counts(records: Iterable[Record]) -> Counter[str]:
    return Counter(record.label for record in records if record.label is not None)


def _examples(cells: Counter[str]) -> str:
    return ", ".join(repr(cell[:80]) for cell, _ in cells.most_common(3))
