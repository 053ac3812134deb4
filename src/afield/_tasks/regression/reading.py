"""Numbers in tables, as people write them. A label is spelt with a decimal point and no unit."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from statistics import fmean

import numpy as np

from afield._errors import UserError, first_few
from afield._readers.column_names import is_known_column, is_label_column, is_measure_column, plain
from afield._readers.columns.labels import without_guard
from afield._readers.columns.measurements import NUMBER
from afield._readers.columns.picker import Picker
from afield._readers.records import Reading, Record

VALUE = "value"
_MISSING = {"", "?", "-", "nan", "na", "n/a", "#n/a", "<na>", "none", "null"}
_LARGEST, _TINY, _LONGEST = 1e8, 1e-6, 60
_MARKS = (-99, -999, -9999, -99999)
# Such as 1,250, which is a little over one or over a thousand.
_EITHER = re.compile(r"[+-]?[1-9][0-9]{0,2}([.,])[0-9]{3}")


def spelt(value: float, digits: int = 9) -> str:
    if 0 < abs(value) < _TINY:
        return f"{value:.{digits}g}"
    return np.format_float_positional(value + 0.0, digits, fractional=False, trim="-")


class Numbers:
    """The one output is named after the sources' column and unit, as in `weight [g]`."""

    def cells(
        self, picker: Picker, asked: str | None, known: Collection[str], reading: Reading
    ) -> list[str | None] | None:
        column = picker.asked(asked, "--label-column", needed=not known)
        if column is None and known:
            column = _learnt_column(picker, next(iter(known)))
        if column is None and (column := _likely_column(picker, is_source=not known)) is None:
            reading.hint = "No column holds numbers. Name the values' column with --label-column."
            return None
        cells, reading.names_labels = picker.use(column, "values"), True
        if picker.table.has_header and picker.names[column] != "label":
            reading.output_columns = [picker.table.names[column][:_LONGEST]]
        for ours, theirs in itertools.product(known, reading.output_columns):
            (name, unit), (their_name, their_unit) = map(_column_and_unit, (ours, theirs))
            if plain(name) == plain(their_name) and unit and their_unit and unit != their_unit:
                raise UserError(f"{reading.path} has '{theirs}', not '{ours}'. Use one unit.")
        for row, cell in enumerate(cells):
            if cell.lower() not in _MISSING and not _parts(cell):
                raise UserError(
                    f"{picker.table.place(row)}: {cell[:80]!r} is not one number. Mend it, or leave"
                    " the cell empty."
                )
        return [None if cell.lower() in _MISSING else cell for cell in cells]

    def settle(self, readings: Sequence[Reading], known: Sequence[str]) -> list[str]:
        unit = _column_and_unit(known[0])[1] if known else ""
        for reading in readings:
            cells = dict.fromkeys(r.label for r in reading.records if r.label is not None)
            if cells and not any(map(_parts, cells)):  # such as the names of folders
                reading.records = [record._replace(label=None) for record in reading.records]
                reading.hint = f"Its labels are no numbers: {first_few(cells, 3)}."
            elif cells:
                values = _values(cells, place := f"{reading.path}: ")
                unit = _one_unit(cells, unit, place)
                _check_marks(values, place)
                _respell(reading, values)
        column = next((name for own in readings for name in own.output_columns), VALUE)
        return list(known) or [f"{column} [{unit}]" if unit else column]

    def typed(self, text: str, known: Sequence[str]) -> str:
        value = _values([text.strip()], "")[text.strip()]
        _one_unit([text.strip()], _column_and_unit(known[0])[1] if known else "", "")
        return spelt(value)

    def names_in(self, label: str, known: Sequence[str] = ()) -> list[str]:
        return [*known] or [VALUE]


def _column_and_unit(output: str) -> tuple[str, str]:
    found = re.fullmatch(r"(.*\S) ?[\[(]([^\[(]+)[\])]", output)
    return (found[1], found[2]) if found else (output, "")


def _learnt_column(picker: Picker, output: str) -> int | None:
    return next(iter(picker.named([plain(output), plain(_column_and_unit(output)[0])])), None)


def _one_unit(cells: Collection[str], so_far: str, place: str) -> str:
    units = {own[1] for cell in cells if (own := _parts(cell))} | {so_far}
    if len(units := units - {""}) > 1:
        raise UserError(f"{place}the values are in {first_few(sorted(units))}. Use one unit.")
    return next(iter(units), "")


def _check_marks(values: dict[str, float], place: str) -> None:
    """For cells that are numbers, and hardly mean what they say."""
    negative = [cell for cell, value in values.items() if value < 0]
    if len(negative) == 1 < len(values) and values[negative[0]] in _MARKS:
        raise UserError(
            f"{place}{negative[0]!r} looks like a mark for a missing value. Leave such cells empty."
        )
    if any("%" in cell for cell in values):
        for cell in (own for own, value in values.items() if "%" not in own and 0 < value < 1):
            raise UserError(f"{place}{cell!r} stands among percentages. Write all in one way.")


def _likely_column(picker: Picker, is_source: bool) -> int | None:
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
        if is_source:  # a model's labels must be of the column that it learnt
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
    clear = {n: _decimal_sign(n) for n, _ in parts.values() if not _EITHER.fullmatch(n)}
    signs, values = set(clear.values()) - {""}, {}
    has_hundreds = any(len(n) == 3 and n.isdigit() for n in clear)
    for cell, (number, _) in parts.items():
        if (sign := clear.get(number)) is None:
            written = "," if "," in number else "."
            # Most tools write a point, so only a decimal comma, or 990 beside 1.100, casts doubt.
            if len(signs) != 1 and (written == "," or signs or has_hundreds):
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
