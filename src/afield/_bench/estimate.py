"""How long the cells that are left will take."""

import contextlib
import csv
import itertools
import logging
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from afield._bench.cell import Cell
from afield._config.config import Config
from afield._console import duration, log
from afield._errors import RunError, UserError, first_few
from afield._pipeline.train import train
from afield._readers.records import Record
from afield._store import run_folder
from afield._store.metrics import read_history
from afield._training.methods.base import Method
from afield._training.methods.step import Step

_STEPS, _FEWEST_STEPS, _ENOUGH_SECONDS = 8, 3, 2.0
_CLASSES, _IMAGES_A_CLASS = 2, 4
# These methods' first steps are otherwise much cheaper than the rest.
_FULL_COST_AT_ONCE = {"neophile": {"neophile.every": 1}, "dsn": {"dsn.warmup": 0}}


class Estimate(NamedTuple):
    seconds: dict[Path, float]  # by folder; a cell that could not be timed is absent
    text: str


def estimate(cells: Sequence[Cell]) -> Estimate:
    configs = {cell.folder: cell.config() for cell in cells}
    finished = defaultdict(list)
    for cell in cells:
        if cell.state == "finished" and (took := cell.record.get("seconds")):
            finished[cell.row].append(took / max(configs[cell.folder].train.steps, 1))
    left = [cell for cell in cells if cell.state != "finished"]
    if not left:
        return Estimate({}, "Every cell has finished.")

    timed: dict[object, float | None] = {}
    seconds, untimed = {}, set()
    for cell in left:
        config = configs[cell.folder]
        kind = (config.train.method, config.train.batch_size, config.model.model_dump_json())
        if config.train.method == "auto" or config.heads or config.train.steps == 1:
            timed[kind] = None  # its time is not that of a known kind of step
        if cell.row not in finished and kind not in timed:
            log.info(f"Timing a few steps of {cell.row}.")
            timed[kind] = _seconds_a_step(cell, config)
        pace = median(finished[cell.row]) if cell.row in finished else timed[kind]
        if pace is None:
            untimed.add(cell.row)
        else:
            done = len(read_history(cell.folder / run_folder.HISTORY))
            seconds[cell.folder] = pace * max(max(config.train.steps, 1) - done, 0)

    sentences = [f"{len(left):,} of {len(cells):,} cells are left."]
    if seconds:
        total = duration(sum(seconds.values()))
        sentences.append(f"Expect about {total}, one after another on this machine.")
    if any(cell.row in finished for cell in left):
        sentences.append("Rows with finished cells are taken to keep those cells' pace.")
    if any(timed.values()):
        sentences.append(
            "For rows with no finished cell, a few steps were timed just now; that leaves out"
            " reading the images, a frozen backbone's features and scoring."
        )
    if untimed:
        sentences.append(f"Not counted, as they could not be timed: {first_few(sorted(untimed))}.")
    return Estimate(seconds, " ".join(sentences))


class _EnoughSteps(Exception):
    pass


def _seconds_a_step(cell: Cell, config: Config) -> float | None:
    """Train on a few of the cell's images, in a folder that is thrown away.

    This leaves out reading the images, computing a frozen backbone's features, and scoring.
    """
    times: list[float] = []

    class Stopwatch(Method):
        def after_update(self, step: Step) -> None:
            step.main.logits.sum().item()  # waits for the device
            times.append(time.perf_counter())
            long = len(times) >= _FEWEST_STEPS and times[-1] - times[0] > _ENOUGH_SECONDS
            if long or len(times) == _STEPS:
                raise _EnoughSteps

    roles = config.read_roles()
    classes = sorted({str(record.label) for record in roles.sources})[:_CLASSES]
    few = {
        "sources": _first([record for record in roles.sources if record.label in classes]),
        "target": _first([record._replace(label=None) for record in roles.target]),
        "unlabeled": _first(roles.unlabeled),
    }
    settings = {
        **cell.settings,
        **{f"data.{key}": [] for key in ("test", "classes", "target_classes")},
        "data.labels_per_class": config.data.labels_per_class and 1,
        "data.validation": 0.25,
        "train.steps": _STEPS,
        "train.devices": 1,
    }
    for name in config.methods:
        settings |= _FULL_COST_AT_ONCE.get(name, {})
    try:
        with tempfile.TemporaryDirectory() as scratch, _quiet():
            for role, records in few.items():
                file = Path(scratch, f"{role}.csv")
                settings[f"data.{role}"] = [_write_table(file, records)] if records else []
            methods = [*cell.methods, Stopwatch]
            train(out=Path(scratch, "run"), recipe=cell.recipe, method=methods, settings=settings)
    except _EnoughSteps:
        return median(later - earlier for earlier, later in itertools.pairwise(times))
    except (UserError, RunError) as error:
        log.warning(f"Cannot time {cell.row}: {error}")
    return None


def _first(records: Sequence[Record]) -> list[Record]:
    groups = defaultdict(list)
    for record in records:
        groups[record.domain, record.label].append(record)
    return [record for own in groups.values() for record in own[:_IMAGES_A_CLASS]]


def _write_table(file: Path, records: Sequence[Record]) -> str:
    with file.open("w", encoding="utf-8", errors="backslashreplace", newline="") as text:
        csv.writer(text).writerows([("path", "label", "domain"), *(r[:3] for r in records)])
    return str(file)


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
