"""Numbers in tables, as people write them. A label is spelt with a decimal point and no unit."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from statistics import fmean

import numpy as np

from afield._errors import UserError, first_few
from afield._readers.column_names import is_known_column, is_label_column, is_measure_column
from afield._readers.columns.labels import without_guard
from afield._readers.columns.measurements import NUMBER
from afield._readers.columns.picker import Picker
from afield._readers.records import Reading, Record

VALUE = "value"
_MISSING = {"", "?", "-", "nan", "na", "n/a", "#n/a", "<na>", "none", "null"}
_LARGEST, _TINY, _LONGEST = 1e8, 1e-6, 60
# Such as 1,250, which is a little over one or over a thousand.
_EITHER = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")


def spelt(value: float, digits: int = 9) -> str:
    if 0 < abs(value) < _TINY:
        return f"{value:.{digits}g}"
    return np.format_float_positional(value + 0.0, digits, fractional=False, trim="-")


class Numbers:
    def cells(
        self, picker: Picker, asked: str | None, known: Collection[str], reading: Reading
    ) -> list[str | None] | None:
        column = picker.asked(asked, "--label-column", needed=not known)
        if column is None and (column := _likely_column(picker)) is None:
            reading.hint = "No column holds numbers. Name the values' column with --label-column."
            return None
        cells, reading.names_labels = picker.use(column, "values"), True
        for row, cell in enumerate(cells):
            if cell.lower() not in _MISSING and not _parts(cell):
                raise UserError(
                    f"{picker.table.place(row)}: {cell[:80]!r} is not one number. Mend it, or leave"
                    " the cell empty."
                )
        return [None if cell.lower() in _MISSING else cell for cell in cells]

    def settle(self, readings: Sequence[Reading], known: Sequence[str]) -> list[str]:
        for reading in readings:
            cells = dict.fromkeys(r.label for r in reading.records if r.label is not None)
            if cells and not any(map(_parts, cells)):  # such as the names of folders
                reading.records = [record._replace(label=None) for record in reading.records]
                reading.hint = f"Its labels are no numbers: {first_few(cells, 3)}."
            elif cells:
                _respell(reading, _values(cells, f"{reading.path}: "))
        return [VALUE]

    def typed(self, text: str, known: Sequence[str]) -> str:
        return spelt(_values([text.strip()], "")[text.strip()])

    def names_in(self, label: str) -> list[str]:
        return [VALUE]


def _likely_column(picker: Picker) -> int | None:
    def holds_numbers(n: int) -> bool:
        cells = [cell for cell in picker.table.columns[n] if cell.lower() not in _MISSING]
        return 2 * sum(bool(_parts(cell)) for cell in cells) > len(cells)

    if "label" in picker.names and not any(picker.table.columns[n := picker.names.index("label")]):
        return n  # of a list that nobody has filled in yet
    names, numeric = picker.names, [n for n in picker.free if holds_numbers(n)]
    for fitting in (
        [n for n in numeric if names[n] == VALUE],
        [n for n in numeric if is_label_column(names[n])],
        [n for n in numeric if not is_known_column(names[n])],
    ):
        fitting = [n for n in fitting if is_measure_column(picker.table.names[n])] or fitting
        if len(fitting) > 1:
            raise picker.two_fit(fitting, "values", "--label-column", VALUE)
        if fitting:
            return fitting[0]
    return None


def _parts(cell: str) -> tuple[str, str] | None:
    """The number as it is written, and its unit."""
    if len(cell) > _LONGEST or not (found := NUMBER.fullmatch(without_guard(cell))):
        return None
    number = re.sub(r"['\s]", "", found["number"]).replace("\u2212", "-")
    return number, found["currency"] + (found["unit"] or "")


def _values(cells: Collection[str], place: str) -> dict[str, float]:
    """The cells that leave no doubt about the decimal sign settle it for the others."""
    parts = {cell: own for cell in cells if (own := _parts(cell))}
    for cell in (own for own in cells if own not in parts):
        raise UserError(f"{place}{cell[:80]!r} is not one number.")
    if len(units := {unit for _, unit in parts.values()} - {""}) > 1:
        raise UserError(f"{place}the values are in {first_few(sorted(units))}. Use one unit.")
    clear = {n: _decimal_sign(n) for n, _ in parts.values() if not _EITHER.fullmatch(n)}
    signs, values = set(clear.values()) - {""}, {}
    for cell, (number, _) in parts.items():
        if (sign := clear.get(number)) is None:
            written = "," if "," in number else "."
            # Python and most tools write a point, so only a decimal comma casts doubt on one.
            if len(signs) != 1 and (written == "," or signs):
                raise UserError(
                    f"{place}{cell!r} could be {number.replace(written, '')} or"
                    f" {number.replace(written, '.')}. Write it with a decimal point, and with no"
                    " sign between thousands."
                )
            sign = next(iter(signs), ".")
        digits = "".join("." if c == sign else c for c in number if c == sign or c not in ".,")
        if not abs(value := float(digits)) <= _LARGEST:
            raise UserError(f"{place}{cell!r} is over the limit of 10^8. Use a larger unit.")
        values[cell] = value
    return values


def _decimal_sign(number: str) -> str:
    """Nothing for a number with no sign. One that repeats is between thousands."""
    signs = re.findall("[.,]", number)
    return "" if not signs else signs[-1] if signs.count(signs[-1]) == 1 else ".,".strip(signs[-1])


def _respell(reading: Reading, values: dict[str, float]) -> None:
    given: dict[str, list[float]] = defaultdict(list)
    for record in (own for own in reading.records if own.label is not None):
        given[record.path].append(values[str(record.label)])
    if disputed := [path for path, own in given.items() if len(Counter(own)) > 1]:
        reading.notes.append(
            f"{reading.path}: images with several values get their mean ({len(disputed):,}):"
            f" {first_few(disputed, 3)}."
        )
    records: dict[str, Record] = {}
    for record in reading.records:
        label = spelt(fmean(given[record.path])) if record.path in given else None
        records.setdefault(record.path, record._replace(label=label))
    reading.records = [*records.values()]
