"""List files: `relative/path.jpg 3`."""

import re
from collections.abc import Iterator
from pathlib import Path

from afield._errors import UserError
from afield._names import as_text
from afield._readers.records import IMAGE_SUFFIXES, Reading, Record, Split
from afield._readers.tables import LONGEST_LINE

_IMAGE_THEN_LABEL = re.compile(
    rf"""(.*(?:{"|".join(map(re.escape, IMAGE_SUFFIXES))})"?)(?:\s*[\s,;]\s*(.*))?""", re.IGNORECASE
)
_MORE_COLUMNS = re.compile(r"[+-]?[\d.]+[\s,;]+[-#\d]|.*\t")


def read_list(file: Path, text: str, labels: bool, domain: str, split: Split | None) -> Reading:
    """Its records, with their paths as written."""
    rows = [Record(path, label, domain, split) for path, label in _rows(file, text, labels)]
    return Reading(str(file), "a list", rows)


def _rows(file: Path, text: str, labels: bool) -> Iterator[tuple[str, str | None]]:
    for number, raw in enumerate(re.split("\r\n|\r|\n", text), 1):
        line = raw.strip()
        if not line or line.startswith("# "):
            continue
        found = _IMAGE_THEN_LABEL.fullmatch(line) if len(line) <= LONGEST_LINE else None
        if not found and line.startswith("#"):
            continue
        if not found:
            raise UserError(
                f"{file}, line {number}: expected an image's path and then its label, "
                f"such as 'dog/1.jpg 3', but found {line[:80]!r}."
            )
        label = (found[2] or "").strip(' \t,;"') if labels else ""
        if _MORE_COLUMNS.match(label):
            raise UserError(
                f"{file}, line {number}: expected one label after the path, but found "
                f"{label[:80]!r}. For more columns, use a CSV with the header path,label,domain."
            )
        yield found[1].strip('"'), as_text(label) if label else None
