"""The files of a run, and who may write them."""

import contextlib
import itertools
import os
import re
import shutil
import tomllib
import uuid
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from afield._console import command
from afield._errors import UserError
from afield._files import explaining_write_errors, read_text, write_atomically
from afield._store import formats

CARD, WEIGHTS = "model.json", "model.safetensors"
CONFIG, IMAGES, HISTORY = "config.toml", "images.json", "log.jsonl"
CHECKPOINT, METRICS = "checkpoint.safetensors", "metrics.json"
OUTPUTS, REPORT, TO_LABEL = "outputs.safetensors", "report.html", "to-label.csv"
EXPLANATIONS, SUSPECTS = "explanations.safetensors", "suspect-labels.csv"
TO_TEACH, LABELS, INPUTS = "to-teach.csv", "labels.csv", "inputs"
THUMBNAILS, LABEL_STORE, KEYS = "thumbnails.json", "label-store.json", "keys.json"
CHARTS, MODEL_CARD = "charts.json", "README.md"
ROWS_TO_LABEL = 100  # in each of the two lists
ADAPTING = ".adapting"  # there from before adapt's first file until after its report
FILES = (
    *(CONFIG, HISTORY, CHECKPOINT, METRICS, CARD, WEIGHTS, IMAGES),
    *(OUTPUTS, REPORT, THUMBNAILS, EXPLANATIONS, SUSPECTS, LABEL_STORE, CHARTS),
)


def read_metrics(folder: Path) -> dict[str, Any]:
    return formats.METRICS.read_json(folder / METRICS)


def picture_file(folder: Path, method: str) -> Path:
    return folder / f"{method}.png"


def unused_name(run: Path, ending: str = "") -> Path:
    """For a run that follows this one."""
    run = run if run.name not in ("", "..") else run.resolve()
    stem = re.sub(r"-\d{1,2}$", "", run.name) or "run"
    ends = itertools.chain([ending] * bool(ending), (f"{ending}-{n}" for n in itertools.count(2)))
    return next(name for end in ends if not os.path.lexists(name := run.parent / f"{stem}{end}"))


def is_stopped_adapt(folder: Path) -> bool:
    """Whether `adapt` began a run here and did not end it."""
    lacks_report = (folder / ADAPTING).exists() and not (folder / REPORT).exists()
    if (folder / METRICS).exists() and not lacks_report:
        return False
    with contextlib.suppress(UserError, ValueError, RecursionError):
        tables = tomllib.loads(read_text(folder / CONFIG, most_bytes=1 << 26))
        return "adapt" in tables and "train" not in tables
    return False


def check_free(folder: Path, also: tuple[str, ...] = ()) -> None:
    """Refuse a folder where a new run would overwrite anything."""
    if is_stopped_adapt(folder):
        raise UserError(
            f"{folder} holds a run that afield adapt did not finish. Choose another --out, or run"
            " that adapt again."
        )
    if (folder / CONFIG).exists() and (folder / IMAGES).exists():
        raise UserError(
            f"{folder} already holds a run. Choose another --out, or go on with it:"
            f" {command('resume', folder)}"
        )
    for name in (*FILES, *also):
        if os.path.lexists(folder / name) and not _is_half_made(folder / name):
            raise UserError(
                f"{folder} already holds {name}, which a run would overwrite. Choose another --out;"
                " 'afield resume' needs a whole run."
            )
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise UserError(
            f"Cannot make the run in {folder}: {nearest} is not a folder that can be written."
            " Choose another --out."
        )


def check_apart(folder: Path, named: Iterable[str], images: Iterable[str]) -> None:
    """Refuse a class or domain folder: reading skips a run's folder, so it would be lost."""
    top = Path(os.path.realpath(folder))
    if not top.is_dir() or any(top in Path(os.path.realpath(path)).parents for path in named):
        return
    for place in {os.path.dirname(path) for path in images}:
        if Path(os.path.realpath(place)).is_relative_to(top):
            raise UserError(
                f"{folder} holds some of the images, as in {place}. Choose an --out of its own, so"
                " that later runs still find them."
            )


def _is_half_made(file: Path) -> bool:
    """In a folder that already existed, a kill can come between a run's first two files."""
    if file.name != IMAGES or not file.is_file():
        return False
    with file.open("rb") as content:
        return re.match(rb'{"format": \d+, "classes": \[', content.read(40)) is not None


def create(folder: Path, files: Mapping[str, str]) -> None:
    """A new folder appears with its files in it, so a run that exists can always resume."""
    with explaining_write_errors(folder):
        if folder.is_dir():
            with locked(folder):
                check_free(folder)
                for name, content in files.items():
                    write_atomically(folder / name, content)
            return
        draft = folder.with_name(f".afield-{uuid.uuid4().hex}")
        draft.mkdir(parents=True)
        try:
            for name, content in files.items():
                write_atomically(draft / name, content)
            check_free(folder)
            draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    """The system frees the lock when its process ends, however it ends."""
    lock = FileLock(folder / ".lock", blocking=False)
    with explaining_write_errors(folder):
        try:
            lock.acquire()
        except Timeout:
            raise UserError(
                f"Another process is working on {folder}. Wait for it, or stop it first."
            ) from None
    try:
        yield
    finally:
        lock.release()
