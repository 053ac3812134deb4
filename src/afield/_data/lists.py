"""List files (`relative/path.jpg 3`) and tables with a `path` column."""

import csv
import io
import itertools
import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from afield._data import limits
from afield._data.numbering import name_numbers
from afield._data.records import IMAGE_SUFFIXES, Reading, Record, as_text, class_key
from afield._errors import UserError, first_few
from afield._files import read_text

_COLUMNS = ("path", "label", "domain")
_LINES_ABOVE_HEADER = 50
_IMAGE_THEN_LABEL = re.compile(
    rf"""(.*(?:{"|".join(map(re.escape, IMAGE_SUFFIXES))})"?)(?:\s*[\s,;]\s*(.*))?""", re.IGNORECASE
)
_LONGEST_LINE = 8192
_ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")  # as afield writes a name that is not UTF-8
_MORE_COLUMNS = re.compile(r"[+-]?[\d.]+[\s,;]+[-#\d]|.*\t")


def read_list(
    file: Path, root: str | None, classes: Collection[str] = (), labels: bool = True
) -> Reading:
    text = read_text(file, limits.LIST_BYTES)
    if "\0" in text:
        raise UserError(f"{file} is not UTF-8 text: it holds zero bytes. Save it again as UTF-8.")
    if text.count("\n") > limits.IMAGES:
        raise UserError(f"{file} has more than the limit of {limits.IMAGES:,} lines. Split it.")
    domain = as_text(file.stem)
    if header := _find_header(text):
        reading = Reading(str(file), "a table", list(_table_rows(file, text, *header, domain)))
        if labels and all(record.label is None for record in reading.records):
            reading.layout = "a table with nothing in a 'label' column"
    elif file.suffix.lower() in (".csv", ".tsv"):
        raise UserError(
            f"{file} has no 'path' column. Give it a header such as path,label,domain, "
            "with commas, semicolons or tabs between the columns."
        )
    else:
        reading = Reading(str(file), "a list", list(_list_rows(file, text, domain, labels)))
        name_numbers(reading, classes)
    _locate(reading, root or str(file.parent))
    return reading


def _find_header(text: str) -> tuple[int, str] | None:
    """The header's line index and delimiter."""
    best: tuple[int, int, str] | None = None
    for index, line in enumerate(itertools.islice(io.StringIO(text), _LINES_ABOVE_HEADER)):
        for delimiter in ",;\t":
            cells = next(
                csv.reader([line[:_LONGEST_LINE]], delimiter=delimiter, skipinitialspace=True)
            )
            names = {cell.strip().lower() for cell in cells}
            known = len(names.intersection(_COLUMNS))
            if "path" in names and (best is None or known > best[0]):
                best = (known, index, delimiter)
    return best[1:] if best else None


def _table_rows(file: Path, text: str, skip: int, delimiter: str, domain: str) -> Iterator[Record]:
    lines = itertools.islice(io.StringIO(text), skip, None)
    # Strict, so that a quote left open cannot swallow the rows after it.
    rows = csv.reader(
        (line.rstrip(" \n") + "\n" for line in lines),
        delimiter=delimiter,
        skipinitialspace=True,
        strict=True,
    )

    domains: dict[str, str] = {}  # the first spelling of each

    def at_line(cause: object) -> UserError:
        return UserError(f"{file}, line {rows.line_num + skip}: {cause}.")

    try:
        header = [cell.strip().lower() for cell in next(rows)]
        if twice := [name for name in _COLUMNS if header.count(name) > 1]:
            raise at_line(f"two columns are named '{twice[0]}'. Remove or rename one")
        for row in rows:
            cells = [cell.strip() for cell in row]
            if not any(cells) or [cell.lower() for cell in cells] == header:
                continue
            if any(cells[len(header) :]):
                raise at_line(
                    f"more cells than the header has. Put text that holds {delimiter!r} in quotes"
                )
            named = dict(zip(header, cells, strict=False))
            if not named.get("path"):
                raise at_line("the path is empty. Fill it in or remove the row")
            label, own = (
                named.get("label"),
                as_text(named.get("domain") or named.get("camera") or domain),
            )
            yield Record(
                named["path"],
                as_text(label) if label else None,
                domains.setdefault(class_key(own), own),
            )
    except csv.Error as error:
        raise at_line(f"{error}. Check its quotes") from None


def _list_rows(file: Path, text: str, domain: str, labels: bool) -> Iterator[Record]:
    for number, raw in enumerate(text.split("\n"), 1):
        line = raw.strip()
        if not line or line.startswith("# "):
            continue
        found = _IMAGE_THEN_LABEL.fullmatch(line) if len(line) <= _LONGEST_LINE else None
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
        yield Record(found[1].strip('"'), as_text(label) if label else None, domain)


def _locate(reading: Reading, root: str) -> None:
    def located(written: str) -> str:
        path = _ESCAPED_BYTE.sub(lambda found: chr(int(found[1], 16)), written)
        return os.path.normpath(os.path.join(root, path.replace("\\", "/")))

    reading.records = [record._replace(path=located(record.path)) for record in reading.records]
    missing = [record.path for record in reading.records if not os.path.isfile(record.path)]
    if not missing:
        return
    message = (
        f"{reading.path}: {len(missing):,} of {len(reading.records):,} files are missing, such as "
        f"{first_few(missing, 3)}. Its paths were tried from {os.path.abspath(root)}; "
        "--root names another folder."
    )
    if len(missing) == len(reading.records):
        raise UserError(message)
    reading.notes.append(message)
