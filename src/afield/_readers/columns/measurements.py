"""Telling measurements, such as weights, ages and counts, from numbers that name classes."""

import math
import re
from collections import Counter
from statistics import median

from afield._readers.column_names import is_class_column, is_measure_column

NUMBER = re.compile(
    r"(?P<currency>[$€£¥]?)\s?"
    r"(?P<number>[+\-\u2212]?(?:[0-9]+(?:[.,'\s][0-9]{3})*(?:[.,][0-9]+)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)"
    r"\s?(?P<unit>[%€]|°\w?|[^\W\d_]{1,6}(?:/?[^\W\d_]{1,3})?[²³]?)?"
)
_LONGEST = 40
_MOST_GRADES = 12  # a scale of more steps is a measurement, if anything else says so
_MOST_HALF_STEPS = 8
_OLDEST = 120


def number_in(cell: str) -> float | None:
    """With a decimal point or a decimal comma, and perhaps a percent sign."""
    found = _parsed(cell)
    return found[0] if found and found[1] in ("", "%") else None


def are_measurements(labels: Counter[str], column: str) -> bool:
    """`labels` counts the rows of each, and `column` is their column's name, if it has one."""
    counts = _numbers(labels)
    distinct, rows = len(counts), counts.total()
    if distinct < 3:
        return False
    is_measure, repeats = is_measure_column(column), 2 * distinct <= rows
    if 4 * sum(not value.is_integer() for value in counts) >= distinct:
        # Grades in half steps, and codes such as 5.19, are classes.
        are_steps = distinct <= _MOST_HALF_STEPS and all((2 * v).is_integer() for v in counts)
        return not (repeats and (are_steps or is_class_column(column)))
    if is_measure:
        return distinct > _MOST_GRADES or (distinct > _MOST_GRADES / 2 and not repeats)
    are_padded = any(re.match(r"0[0-9]", label) for label in labels)
    if distinct <= _MOST_GRADES or are_padded or is_class_column(column):
        return False
    return _are_spread_as_measured(counts)


def are_surely_measurements(labels: Counter[str], column: str) -> bool:
    """Of labels that are measurements: whether more shows that than how whole numbers spread."""
    counts = _numbers(labels)
    are_fine = len(counts) > _MOST_GRADES and not all(value.is_integer() for value in counts)
    return is_measure_column(column) or (are_fine and not is_class_column(column))


def may_be_measurements(labels: Counter[str], column: str) -> bool:
    """Of labels that `are_measurements` lets pass: whether a person should look."""
    counts = _numbers(labels)
    if len(counts) < 3 or is_class_column(column):
        return False
    is_like_ages = len(counts) > _MOST_GRADES and min(counts) > 1 and max(counts) <= _OLDEST
    is_sparse = len(counts) > _MOST_GRADES and min(counts) > 1 and counts.total() < 4 * len(counts)
    are_whole = all(value.is_integer() for value in counts)
    return is_like_ages or is_sparse or is_measure_column(column) or not are_whole


def _are_spread_as_measured(counts: Counter[float]) -> bool:
    """Ids start at 0 or 1, or have no order: an id says nothing of how common its class is."""
    values = sorted(counts)
    sizes, tail = [counts[value] for value in values], max(3, len(values) // 5)
    if 3 * max(median(sizes[:tail]), median(sizes[-tail:])) <= median(sizes[tail:-tail]):
        return True
    if values[2] < 0:
        return True
    has_gaps, single = values[-1] - values[0] >= len(values), sizes.count(1) / len(sizes)
    if values[0] > 1 and values[-1] <= _OLDEST:
        return (has_gaps or max(sizes) > 1) and single >= 0.15
    return has_gaps and single > 0.5


def _numbers(labels: Counter[str]) -> Counter[float]:
    """Nothing, unless nearly all the labels are numbers in one unit."""
    by_unit: dict[str, Counter[float]] = {}
    for label, count in labels.items():
        if found := _parsed(label):
            by_unit.setdefault(found[1], Counter())[found[0]] += count
    counts = max(by_unit.values(), key=Counter.total, default=Counter())
    return counts if counts.total() >= 0.8 * labels.total() else Counter()


def _parsed(cell: str) -> tuple[float, str] | None:
    """The number and its unit."""
    if len(cell) > _LONGEST or not (found := NUMBER.fullmatch(cell)):
        return None
    text = re.sub(r"['\s]", "", found["number"]).replace("\u2212", "-").replace(",", ".")
    whole, point, rest = text.rpartition(".")
    value = float(whole.replace(".", "") + point + rest)
    return (value, found["currency"] + (found["unit"] or "")) if math.isfinite(value) else None
