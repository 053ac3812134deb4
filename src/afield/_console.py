"""Messages and progress on standard error. Users' text is shown, never interpreted."""

import contextlib
import logging
import os
import re
import shlex
import string
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

log = logging.getLogger("afield")
_stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_OWN_BREAK = re.compile(r"\A\n|\n(?=  )")  # no name can forge a message with one of these
_SECONDS_BETWEEN_LINES = 15


def printable(text: str) -> str:
    """Spell out control characters, so that a file name cannot steer the terminal."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def command(*words: object) -> str:
    """An afield command on one line, which a shell reads back as these words."""
    return " ".join(["afield", *(quoted(str(word)) for word in words)])


def options(**values: object) -> list[str]:
    """The words that give a command these arguments. An empty, zero or false one gets none."""
    words: list[str] = []
    for name, value in values.items():
        option = f"--{name.replace('_', '-')}"
        if isinstance(value, Mapping):
            value = [f"{key}={share:g}" for key, share in value.items()]
        for own in filter(None, value if isinstance(value, list) else [value]):
            words += [option] if own is True else [option, str(own)]
    return words


def quoted(word: str) -> str:
    if sys.platform == "win32":
        return word if re.fullmatch(r"[\w.:/\\=+-]+", word) else f'"{printable(word)}"'
    if not _UNPRINTABLE.search(word):
        return shlex.quote(word)
    plain = (string.ascii_letters + string.digits + " ./_-").encode()
    return "$'" + "".join(chr(b) if b in plain else f"\\{b:03o}" for b in os.fsencode(word)) + "'"


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "" if record.levelno <= logging.INFO else f"{record.levelname.capitalize()}: "
        _stderr.print("\n".join(map(printable, _OWN_BREAK.split(prefix + record.getMessage()))))


log.addHandler(_Handler())
log.propagate = False
if log.level == logging.NOTSET:
    log.setLevel(logging.INFO)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], left: int = 1) -> None:
    """Print a table on standard output, with the first `left` columns aligned left."""
    table = Table(box=None, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(
            Text(printable(title)), justify="left" if index < left else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(printable(str(cell))) for cell in row))
    console = Console()
    if not console.is_terminal:
        console.width = 200
    console.print(table)


def say(*lines: str) -> None:
    """Print on standard output."""
    for line in lines:
        print(printable(line))


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@contextlib.contextmanager
def progress(title: str, total: int, start: int = 0) -> Iterator[Callable[..., None]]:
    """Yields `advance(count, note)`: a bar on a terminal, and a line now and then in a log."""
    if _stderr.is_terminal and log.isEnabledFor(logging.INFO):
        columns = (
            TextColumn(title, markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(),
            TextColumn("left  {task.description}", markup=False),
        )
        with Progress(*columns, console=_stderr, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("", total=total, completed=start)
            yield lambda count=1, note="": bar.update(task, advance=count, description=note)
        return

    began = last_line = time.monotonic()
    done = start

    def advance(count: int = 1, note: str = "") -> None:
        nonlocal done, last_line
        done += count
        if (now := time.monotonic()) - last_line >= _SECONDS_BETWEEN_LINES:
            last_line = now
            left = duration((now - began) * (total - done) / max(done - start, 1))
            log.info(f"{title} {done:,}/{total:,}, {left} left  {note}".rstrip())

    yield advance


def counted(title: str, numbers: range) -> Iterator[int]:
    """The numbers, with progress shown as each one's work ends."""
    with progress(title, len(numbers)) as advance:
        for number in numbers:
            yield number
            advance()
