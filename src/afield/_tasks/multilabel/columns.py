"""Which columns of a table hold tags, beyond one that is named as labels are."""

import re
from collections import Counter

from afield._readers.columns.flags import are_flags, flag_in
from afield._readers.columns.measurements import number_in
from afield._readers.columns.picker import Picker

MISSING = {"?", "nan", "na", "n/a", "#n/a", "<na>", "null"}
SIGNS = re.compile("[;|\n\r\t\uff1b]")
_NUMBERED = re.compile(r"(label|tag|class|category)s?[\W_]*\d*")
_PRESENCE = re.compile(r"(is[\W_]*)?(present|presence|positive|confidence|value|applies)")


def flag_columns(picker: Picker) -> list[int]:
    """Also one with a few words or fractions, which must not cost a whole tag in silence."""
    spoilt = min(1 + picker.rows // 100, picker.rows // 3)

    def holds_flags(column: list[str]) -> bool:
        cells = Counter(cell for cell in column if cell.lower() not in MISSING)
        odd = [cell for cell in cells.elements() if flag_in(cell) is None]
        if len(odd) == (filled := cells.total() - cells[""]) > 0:
            return False
        are_few = 3 * len(odd) <= filled
        return are_flags(cells, spoilt) or (are_few and all((number_in(c) or 0) < 1 for c in odd))

    table = picker.table
    return [n for n in picker.free if table.has_header and holds_flags(table.columns[n])]


def numbered_columns(picker: Picker, flags: list[int]) -> list[int]:
    """Such as `label`, `label2` and `label3`, over which an image's tags are spread."""
    stems = {n: own[1] for n in picker.free if (own := _NUMBERED.fullmatch(picker.names[n]))}
    found = [n for n in stems if n not in flags]
    return found if len(found) > 1 and len({stems[n] for n in found}) == 1 else []


def listing_column(picker: Picker) -> int | None:
    """The only one in which many cells list several things, whatever its name."""
    counts = {n: sum(bool(SIGNS.search(c)) for c in picker.table.columns[n]) for n in picker.free}
    found = [n for n, count in counts.items() if 4 * count > picker.rows]
    return found[0] if len(found) == 1 else None


def presence_column(picker: Picker, flags: list[int]) -> int | None:
    """In a table with a row for each image and tag, the one that says whether the tag applies."""
    return next(
        (n for n in flags if n in picker.free and _PRESENCE.fullmatch(picker.names[n])), None
    )
