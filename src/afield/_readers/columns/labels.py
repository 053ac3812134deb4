"""Telling which columns of a table hold the labels, and reading their cells."""

import re
from collections import Counter
from collections.abc import Collection

from afield._errors import first_few
from afield._names import as_text, number_key
from afield._readers import column_names as known
from afield._readers.columns.flags import labels_from_flags
from afield._readers.columns.measurements import are_measurements, are_surely_measurements
from afield._readers.columns.picker import Picker
from afield._readers.columns.tags import quoted_items
from afield._readers.records import Reading, split_in, words_of
from afield._readers.tables import SEVERAL, cell_key

NO_LABEL_COLUMN = "No column is named as labels are."
_INERT = re.compile(r"'\s*[=+\-@]")  # as afield keeps a label from being a formula


def labels_in(
    picker: Picker, paths: list[str], asked: str | None, classes: Collection[str], reading: Reading
) -> list[str | None] | None:
    """Each row's label, if the table has labels. `reading` gains what there is to say of them."""
    reading.names_labels = _named_column(picker, asked, classes) is not None
    column = label_column(picker, asked, classes)
    if column is not None:
        cells, reading.label_column = picker.use(column, "labels"), _name(picker, column)
        if _is_named_as_labels(picker) and not picker.free:
            reading.names_labels |= _is_measured(picker, column)
    elif cells := labels_from_flags(picker, reading):
        reading.names_labels = True
    else:
        if not reading.hint and (hint := _on_measurements(picker)):
            cells, name = picker.table.columns[picker.free[0]], _name(picker, picker.free[0])
            is_clear = len(picker.free) == 1 and are_surely_measurements(Counter(cells), name)
            reading.hint, reading.task = hint, "regression" * is_clear
        is_for_training = split_in(picker.table.file.stem) == "train" and len(picker.free) > 2
        if reading.hint and (_is_named_as_labels(picker) or is_for_training):
            reading.problem = f"{picker.table.file} gives no classes. {reading.hint}"
        reading.hint = reading.hint or _how_to_choose(picker)
        picker.used.append("no labels")
        return None
    if not any(cells):
        picker.used[-1] = f"nothing in {picker.shown([column or 0])}"

    def left_unlabelled(which: list[str], cause: str) -> None:
        reading.notes.append(
            f"{picker.table.file}: rows with {cause} count as unlabelled ({len(which):,}):"
            f" {first_few(which, 3)}."
        )

    given = {cell: _labels(cell) for cell in set(cells)}
    if several := [(p, given[c]) for p, c in zip(paths, cells, strict=True) if len(given[c]) > 1]:
        left_unlabelled([path for path, _ in several], "several labels")
        reading.several = Counter(";".join(own) for _, own in several)
        reading.labelled_rows = sum(bool(given[cell]) for cell in cells)
    if 0 < cells.count("") < len(cells) and "path" not in picker.names:
        left_unlabelled([p for p, c in zip(paths, cells, strict=True) if not c], "no label")
    return [own[0] if len(own := given[cell]) == 1 else None for cell in cells]


def label_column(
    picker: Picker, asked: str | None, classes: Collection[str], may_guess: bool = True
) -> int | None:
    """`may_guess` takes the only column that is left, whatever its name."""
    if (column := _named_column(picker, asked, classes)) is not None:
        return column
    return _likely_column(picker, set(map(cell_key, classes)), may_guess)


def without_guard(cell: str) -> str:
    return cell[1:] if _INERT.match(cell) else cell


def _named_column(picker: Picker, asked: str | None, classes: Collection[str]) -> int | None:
    column = picker.asked(asked, "--label-column", needed=not classes)
    return picker.names.index("label") if column is None and "label" in picker.names else column


def _likely_column(picker: Picker, classes: set[str], may_guess: bool) -> int | None:
    columns = picker.table.columns
    fitting = [n for n in picker.free if known.is_label_column(picker.names[n])]
    if len(fitting) > 1:
        fitting = [n for n in fitting if classes & set(map(cell_key, set(columns[n])))] or fitting
        # A number and a name for each class say the same, and the name says it better.
        rows = set(zip(*(columns[n] for n in fitting), strict=True))
        if any(len(set(columns[n])) != len(rows) for n in fitting):
            raise picker.two_fit(fitting, "labels", "--label-column", "label")
        return min(fitting, key=lambda n: any(map(number_key, set(columns[n]))))
    is_alone = may_guess and len(picker.free) == 1
    if fitting or not is_alone or known.is_known_column(picker.names[picker.free[0]]):
        return next(iter(fitting), None)
    (only,) = picker.free
    repeats = 1 < len(set(columns[only]) - {""}) <= picker.rows / 2
    return only if repeats or not picker.table.has_header else None


def _name(picker: Picker, column: int) -> str:
    return picker.table.names[column] if picker.table.has_header else ""


def _is_named_as_labels(picker: Picker) -> bool:
    return not {"label", "labels", "truth"}.isdisjoint(words_of(picker.table.file.stem))


def _is_measured(picker: Picker, column: int) -> bool:
    cells = Counter(filter(None, picker.table.columns[column]))
    return are_measurements(cells, _name(picker, column))


def _on_measurements(picker: Picker) -> str:
    if not 0 < len(picker.free) <= 2 or not all(_is_measured(picker, n) for n in picker.free):
        return ""
    return (
        f"The numbers in {picker.shown(picker.free)} are measurements, not classes. To predict"
        " them, train with --task regression."
    )


def _how_to_choose(picker: Picker) -> str:
    return (
        f"{NO_LABEL_COLUMN} Name one of {picker.shown(picker.free)} 'label', or"
        " choose it with --label-column."
    ) * bool(picker.free)


def _labels(cell: str) -> list[str]:
    """Those of a cell whose form leaves no doubt how many it holds."""
    if (items := quoted_items(cell)) is None:
        items = without_guard(cell).split(SEVERAL)
    return list(dict.fromkeys(as_text(item) for item in items if item))
