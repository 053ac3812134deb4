"""From a table's columns to records: each row's image, label, domain, split and group."""

from collections.abc import Collection

from afield._errors import UserError, first_few
from afield._names import as_text, class_key
from afield._readers import column_names as known
from afield._readers.columns.flags import is_yes
from afield._readers.columns.groups import groups_in, likely_groups
from afield._readers.columns.images import image_column
from afield._readers.columns.labels import labels_in
from afield._readers.columns.picker import Picker
from afield._readers.finder import Finder
from afield._readers.records import (
    EVAL_VALIDATES,
    LISTED,
    Columns,
    Reading,
    Record,
    Split,
    split_in,
)
from afield._readers.tables import Table

_OTHER = "other"  # a split that is none of the three


def read_table(
    table: Table,
    finder: Finder,
    chosen: Columns,
    classes: Collection[str],
    labels: bool,
    domain: str,
    split: Split | None = None,
) -> Reading:
    """Its records, with their paths as written. `domain` and `split` hold where it gives none."""
    reading = Reading(str(table.file), "a table", [], is_table=True)
    if not any(table.columns):
        return reading
    picker = Picker(table)
    # The tables of a target or a test, which are read for known classes, may lack a chosen column.
    image = picker.asked(chosen.image, "--image-column", needed=not classes)
    paths = picker.use(image_column(picker, finder) if image is None else image, "images")
    if "" in paths:
        raise UserError(
            f"{table.place(paths.index(''))}: the path is empty. Fill it in or remove the row."
        )
    domains, splits = _domains(picker, domain), _splits(picker, split, reading.notes)
    lists = [picker.use(n, "draws") for n in picker.named([known.plain(LISTED)])]
    reading.columns = [table.names[n] for n in picker.free]
    blank: list[str | None] = [None] * picker.rows
    group = picker.asked(chosen.group, "--group", needed=False)
    groups = blank if group is None else groups_in(picker.use(group, "groups"))
    try:
        if chosen.kind:
            given = chosen.kind.cells(picker, chosen.label, classes, reading) or blank
        else:
            given = labels_in(picker, paths, chosen.label, classes, reading) or blank
    except UserError:
        if labels:
            raise
        given = blank
    if labels and not chosen.group:
        is_held_out = bool(classes) or (split or split_in(table.file.stem)) not in (None, "train")
        strata = [label and "any" for label in given] if chosen.kind else given
        reading.likely_groups, ids = likely_groups(picker, strata, is_held_out)
        groups = ids or blank
    rows = zip(paths, given, domains, splits, groups, strict=True)
    reading.records = [Record(*row) for row in rows]  # type: ignore[arg-type]
    for cells in lists:
        pairs = zip(reading.records, cells, strict=True)
        reading.records = [record._replace(listed=cell or None) for record, cell in pairs]
    if labels:
        reading.records = [record for record in reading.records if record.split != _OTHER]
        if picker.named(known.ANNOTATOR):  # a row for each person who agrees
            reading.records = list(dict.fromkeys(reading.records))
    else:
        reading.records = [
            r._replace(split=None) if r.split == _OTHER else r for r in reading.records
        ]
        reading.notes.clear()
    reading.layout = f"a table with {', '.join(picker.used)}"
    return reading


def _domains(picker: Picker, default: str) -> list[str]:
    columns = [picker.use(n, "domains") for n in picker.named(known.DOMAIN)]
    cells = [next(filter(None, row), default) for row in zip(*columns, strict=True)]
    first: dict[str, str] = {}  # the first spelling of each
    names = {c: first.setdefault(class_key(as_text(c)), as_text(c)) for c in dict.fromkeys(cells)}
    return [names[cell] for cell in cells] or [default] * picker.rows


def _splits(picker: Picker, default: Split | None, notes: list[str]) -> list[str | None]:
    file = picker.table.file
    for n in picker.named(known.SPLIT):
        meant = {
            cell: split_in(cell, {**EVAL_VALIDATES, "holdout": "test"})
            for cell in set(picker.table.columns[n])
        }
        if not any(meant.values()):
            if picker.names[n] == "split":
                notes.append(
                    f"{file}: {picker.shown([n])} splits nothing, as it holds"
                    f" {first_few(sorted(meant))} and not train, val or test."
                )
            continue
        if others := sorted(cell for cell, own in meant.items() if cell and not own):
            notes.append(
                f"{file}: rows whose split is not train, val or test are left out:"
                f" {first_few(others)}."
            )
        return [meant[cell] or _OTHER if cell else default for cell in picker.use(n, "splits")]
    for n in picker.named(known.SPLIT_FLAGS):
        name = picker.names[n]
        yes, no = (
            ("train", "test")
            if "train" in name
            else ("test" if "test" in name else "validation", "train")
        )
        return [yes if is_yes(cell) else no for cell in picker.use(n, "splits")]
    return [default] * picker.rows
