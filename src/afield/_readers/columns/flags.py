"""Tables with a column for each class, which holds 1 and 0, or a probability."""

import math
from collections import Counter

from afield._errors import UserError
from afield._readers.columns.measurements import number_in
from afield._readers.columns.picker import Picker
from afield._readers.columns.tags import are_many
from afield._readers.records import Reading
from afield._readers.tables import SEVERAL

_WORDS = {
    **dict.fromkeys(("true", "yes", "x", "wahr", "vrai", "verdadero", "vero"), 1),
    **dict.fromkeys(("false", "no", "", "nan", "na", "n/a", "falsch", "faux", "falso"), 0),
}
_NO_CLASS = ("unlabeled", "unlabelled")
_ROUNDING = 0.035  # how far from 1 a row of rounded probabilities may add up


def is_yes(cell: str) -> bool:
    return flag_in(cell) == 1


def labels_from_flags(picker: Picker, reading: Reading) -> list[str]:
    """Each row's classes as one cell. With no cells, `reading.hint` may say why."""
    values = {n: Counter(picker.table.columns[n]) for n in picker.free}
    # One spoilt cell must not cost a whole class.
    spoilt = min(1 + picker.rows // 100, picker.rows // 3)
    shares = [n for n in values if _count_outside(values[n], 1) <= spoilt]
    percentages = [n for n in values if _count_outside(values[n], 100) <= spoilt]
    for columns, whole in ((shares, 1), (percentages, 100)):
        if _has_fractions(values, columns, whole) and (
            cells := _most_probable(picker, columns, whole, reading)
        ):
            return cells
    flags = [n for n in values if are_flags(values[n], spoilt)]
    ticked = [n for n in flags if {"x", "X"} & values[n].keys()]
    if 2 * len(ticked) <= len(flags):  # then a tick is a remark, such as "checked"
        flags = [n for n in flags if n not in ticked or any(map(number_in, values[n]))]
    meant = {cell: flag_in(cell) for n in flags for cell in values[n]}
    if cells := _flagged(picker, flags, meant, reading):
        return cells
    if len(shares) > 1 and _has_fractions(values, shares, 1):
        reading.hint = (
            f"The columns {picker.shown(shares)} look like probabilities, but most rows do not add"
            " up to 1 with one class above a half. Add a column 'label' that names each image's"
            " class, or learn one of them with --task regression and --label-column."
        )
    return []


def _flagged(
    picker: Picker, flags: list[int], meant: dict[str, int | None], reading: Reading
) -> list[str]:
    if len(flags) < 2:
        return []
    table, names = picker.table, _class_names(picker, flags)
    columns = [table.columns[n] for n in flags]
    cells = [
        SEVERAL.join(name for name, c in zip(names, row, strict=True) if name and meant[c] == 1)
        for row in zip(*columns, strict=True)
    ]
    labelled, several = sum(map(bool, cells)), sum(SEVERAL in cell for cell in cells)
    # Two columns that are often both set are likelier to be remarks than tags.
    are_tags = len(flags) > 2 and are_many(several, labelled)
    if 2 * (labelled - several) < len(cells) and not are_tags and table.file.stem != "_classes":
        reading.hint = (
            f"The columns {picker.shown(flags)} hold 1 and 0, but most rows have a 1 in none of"
            " them or in several. If they are tags, train with --task multilabel. Otherwise add a"
            " column 'label' with each image's one class, or choose one with --label-column."
        )
        return []
    for n, column in zip(flags, columns, strict=True):
        for row in (row for row, cell in enumerate(column) if meant[cell] is None):
            raise UserError(
                f"{table.place(row)}: the class {picker.shown([n])} has {column[row][:80]!r}, where"
                " 0 or 1 belongs. Mend that row."
            )
    if {0, -1} <= set(meant.values()):  # with no third value, -1 just means no
        unsure = sum(any(meant[c] == -1 for c in row) for row in zip(*columns, strict=True))
        reading.notes.append(
            f"{table.file}: -1 is read as uncertain, so only a 1 gives an image its class. Rows"
            f" with a -1: {unsure:,}."
        )
    picker.use_all(flags, f"a column for each class ({picker.shown(flags)})")
    return cells


def _most_probable(picker: Picker, columns: list[int], whole: int, reading: Reading) -> list[str]:
    """Nothing, unless most rows share out one whole and give a class more than half of it."""
    if len(columns) < 2:
        return []
    names, cells = _class_names(picker, columns), []
    for row in zip(*(picker.table.columns[n] for n in columns), strict=True):
        shares = [(number_in(cell) or 0) / whole for cell in row]
        is_clear = max(shares) > 0.5 and math.isclose(sum(shares), 1, abs_tol=_ROUNDING)
        cells.append(names[shares.index(max(shares))] if is_clear else "")
    if 2 * (unclear := cells.count("")) >= len(cells):
        return []
    reading.notes.append(
        f"{picker.table.file}: {picker.shown(columns)} are read as probabilities, and an image gets"
        " the class that has more than half."
        + f" Rows with no such class count as unlabelled ({unclear:,})."
        * bool(unclear)
    )
    picker.use_all(columns, f"a probability for each class ({picker.shown(columns)})")
    return cells


def _class_names(picker: Picker, columns: list[int]) -> list[str]:
    return ["" if picker.names[n] in _NO_CLASS else picker.table.names[n] for n in columns]


def are_flags(cells: Counter[str], spoilt: int) -> bool:
    """Also where many cells are mistyped, but none is a number of its own."""
    odd = Counter({cell: count for cell, count in cells.items() if flag_in(cell) is None})
    if odd.total() <= spoilt:
        return True
    are_mistyped = all(number_in(cell) is None and "1" in cell for cell in odd)
    return are_mistyped and 2 * odd.total() <= cells.total() and 1 in map(number_in, cells)


def _count_outside(cells: Counter[str], most: int) -> int:
    numbers = ((number_in(cell), count) for cell, count in cells.items() if flag_in(cell) != 0)
    return sum(count for number, count in numbers if number is None or not 0 <= number <= most)


def _has_fractions(values: dict[int, Counter[str]], columns: list[int], whole: int) -> bool:
    numbers = (number_in(cell) or 0 for n in columns for cell in values[n])
    return any(0 < number < whole and number != 1 for number in numbers)


def flag_in(cell: str) -> int | None:
    number = number_in(cell)
    return int(number) if number is not None and number in (1, 0, -1) else _WORDS.get(cell.lower())
