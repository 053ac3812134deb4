"""Predictions as CSV that is safe to open in a spreadsheet."""

import contextlib
import csv
import io
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING

from afield._console import log, printable, progress
from afield._errors import UserError
from afield._store.label_files import inert_path

if TYPE_CHECKING:
    from afield import Model, Prediction

_HEADER = re.compile(rb"path,(label,confidence|value,low,high),error(,(match1|review)(,.*)?)?")


def check_destination(out: Path, inputs: Sequence[str]) -> None:
    """Only earlier predictions are replaced, so that a slip cannot cost someone their labels."""
    try:
        _check_destination(out, inputs)
    except OSError as error:
        raise UserError(f"Cannot write {out}: {error.strerror}. Choose another --out.") from None


def _check_destination(out: Path, inputs: Sequence[str]) -> None:
    if out.is_dir() or not out.parent.is_dir():
        raise UserError(f"Cannot write {out}: name a file in a folder that exists.")
    if not out.exists():
        return
    if any(os.path.exists(path) and out.samefile(path) for path in inputs):
        raise UserError(f"{out} is also an input. Choose another --out.")
    if not out.is_file():
        raise UserError(
            f"{out} is not a regular file. Leave out --out to write to standard output."
        )
    with out.open("rb") as file:
        start = file.readline(200).strip()
    if start and not _HEADER.fullmatch(start):
        raise UserError(
            f"{out} exists and does not hold afield's predictions. Choose another --out."
        )


def write_predictions(
    predictions: Iterable["Prediction"],
    total: int,
    file: IO[bytes],
    model: "Model",
    details: bool,
) -> None:
    on_terminal, more = file.isatty(), model._more_columns(details)

    def write(*cells: str) -> None:
        line = io.StringIO()
        csv.writer(line).writerow(map(printable, cells) if on_terminal else cells)
        file.write(line.getvalue().removesuffix("\r\n").encode(errors="backslashreplace") + b"\n")
        file.flush()

    write("path", *model._columns, "error", *more)
    unreadable = 0
    bar = contextlib.nullcontext(lambda: None) if on_terminal else progress("Predicting", total)
    with bar as advance:
        for row in predictions:
            found = [] if row.error else model._more_cells(row)[: len(more)]
            write(
                inert_path(row.path or ""),
                *([""] * len(model._columns) if row.error else model._cells(row)),
                row.error or "",
                *found,
                *[""] * (len(more) - len(found)),
            )
            unreadable += bool(row.error)
            advance()
    if unreadable:
        log.warning(
            f"{unreadable:,} of {total:,} images could not be read; the error column says why."
        )
