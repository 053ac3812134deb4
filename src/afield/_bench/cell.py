"""One run of a bench: an ordinary run folder, and beside it a record of what was asked for."""

import gc
import hashlib
import time
import tomllib
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from afield._bench.stored import Metrics, Record
from afield._config.config import Config, resolve
from afield._config.methods import known_methods
from afield._config.recipes import Tables, as_tables, built_in_recipes, read_recipe
from afield._console import log
from afield._dataset.survey import digest_all
from afield._errors import RunError, UserError, first_few
from afield._files import explaining_write_errors
from afield._pipeline.run import Run
from afield._pipeline.train import resume, train
from afield._store import formats, run_folder
from afield._training.methods.base import Method

# These say where and how a run is carried out, and not what it is.
INCIDENTAL = {"train.device", "train.checkpoint_seconds", "train.report", "data.memory_gb"}
INCIDENTAL |= {"auto.chosen"}
State = Literal["new", "broken", "finished"]
_MEND = "Choose another --out, or delete that folder to run it again."


@dataclass(frozen=True)
class Cell:
    row: str
    task: str
    seed: int
    trial: int | None  # of a search
    left_out: str | None  # the source that scores the trial
    folder: Path
    recipe: str | None
    methods: tuple[str | type[Method], ...]
    settings: Mapping[str, Any]

    def __str__(self) -> str:
        return f"{self.row}, {self.task}, {self.variant}"

    @property
    def variant(self) -> str:
        trial = "" if self.trial is None else f", trial {self.trial}"
        return f"seed {self.seed}{trial}" + (f", without {self.left_out}" if self.left_out else "")

    @property
    def state(self) -> State:
        if (self.folder / run_folder.METRICS).is_file():
            return "finished"
        return "broken" if (self.folder / run_folder.CONFIG).is_file() else "new"

    @property
    def metrics(self) -> dict[str, Any]:
        stored = Run(self.folder).metrics
        formats.validated(Metrics, stored, self.folder / run_folder.METRICS)
        return stored

    @property
    def scored_role(self) -> str:
        """Not a run's headline, which may be of the sources' own test folders."""
        return "test" if self.settings["data.test"] else "target"

    @property
    def scores(self) -> dict[str, Any]:
        return dict(self.metrics.get(self.scored_role) or {})

    @property
    def record(self) -> dict[str, Any]:
        """`settings`, the `images`' checksum, and an unbroken run's `seconds` or an `error`."""
        file = self._record_file
        stored = formats.BENCH_CELL.read_json(file) if file.is_file() else {}
        formats.validated(Record, stored, file)
        return stored

    def config(self) -> Config:
        return resolve(self.recipe, as_tables(self.settings), known_methods(self._own))

    def check_same(self) -> None:
        """Refuse a run on disk that was made with other settings."""
        if self.state == "new":
            return
        record = self.record
        if not isinstance(recorded := record.get("settings"), dict):
            raise UserError(f"{self.folder} holds a run that bench has no record of. {_MEND}")
        try:
            # Resolved again, so that any other setting newer than the run counts as its default.
            before = _flat(_tables(resolve(None, recorded, known_methods(self._own))))
        except UserError as error:
            raise UserError(f"{self.folder} was run with other settings. {error} {_MEND}") from None
        now = _flat(_tables(self.config()))
        keys = (before.keys() | now.keys()) - INCIDENTAL
        changed = sorted(key for key in keys if before.get(key) != now.get(key))
        refused = self._stated & {*changed} if record.get("had_other_defaults") else changed
        if key := min(refused, default=None):
            raise UserError(
                f"{self.folder} was run with {key} = {before.get(key, 'unset')}, and now it"
                f" would be {now.get(key, 'unset')}. {_MEND}"
            )
        if changed:
            log.warning(
                f"{self.folder} is from an older afield, which had other defaults, and differs in"
                f" {first_few(changed)}. Delete that folder to run it again."
            )

    def check_same_images(self, checksums: dict[str, str]) -> None:
        """Refuse a run on disk whose data have changed. Cells share `checksums`, which it fills."""
        if self.state == "new" or not (recorded := self.record.get("images")):
            return
        config = self.config()
        if (key := config.train.task + config.data.model_dump_json()) not in checksums:
            checksums[key] = _checksum_of_images(config)
        if recorded != checksums[key]:
            raise UserError(
                f"Images or labels were added, removed or changed since {self.folder} ran. {_MEND}"
            )

    def run(self, announcement: str, wait: bool) -> bool:
        """Train or resume. Returns False if another process has the cell and `wait` is off."""
        lock = FileLock(self.folder.with_name(f".{self.folder.name}.lock"))
        with explaining_write_errors(self.folder):
            self.folder.parent.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(blocking=False)
            except Timeout:
                if not wait:
                    return False
                log.info(f"Waiting for another process to finish {self}.")
                lock.acquire()
        try:
            self.check_same()  # another process may have begun it since the plan was checked
            if self.state != "finished":
                log.info(announcement)
                self._attempt()
        finally:
            lock.release()
        return True

    def _attempt(self) -> None:
        record: dict[str, Any] = {"settings": _tables(self.config())}
        try:
            record["images"] = _checksum_of_images(self.config())
            formats.BENCH_CELL.write_json(self._record_file, record)
            began = time.monotonic()
            if self.state == "broken":
                resume(self.folder, methods=self._own)
            else:
                train(
                    out=self.folder, recipe=self.recipe, method=self.methods, settings=self.settings
                )
                record["seconds"] = round(time.monotonic() - began, 3)
        except (UserError, RunError) as error:
            record["error"] = str(error)
        except Exception as error:  # a fault in one method must not cost the other cells
            record |= {"error": f"{type(error).__name__}: {error}", "trace": traceback.format_exc()}
        if "error" in record:
            log.error(f"{self} failed: {record.get('trace', record['error'])}")
        formats.BENCH_CELL.write_json(self._record_file, record)
        gc.collect()  # a run's images and network sit in reference cycles

    @property
    def _stated(self) -> set[str]:
        """The settings that the user gave, and not afield's defaults or its own recipes."""
        if not self.recipe or self.recipe in built_in_recipes():
            return set(self.settings)
        return {*self.settings, *_flat(read_recipe(self.recipe))}

    @property
    def _own(self) -> list[type[Method]]:
        return [method for method in self.methods if not isinstance(method, str)]

    @property
    def _record_file(self) -> Path:
        return self.folder.with_name(f"{self.folder.name}.json")


def run_cells(cells: list[Cell]) -> None:
    """Cells that another process holds come last, so that two processes share the work."""
    numbered = [(f"\nCell {n} of {len(cells)}: {cell}", cell) for n, cell in enumerate(cells, 1)]
    held = [(title, cell) for title, cell in numbered if not cell.run(title, wait=False)]
    for title, cell in held:
        cell.run(title, wait=True)


def _checksum_of_images(config: Config) -> str:
    roles, found = config.read_roles(), hashlib.sha256()
    digests = digest_all(roles.paths()).digests
    for records in (roles.sources, roles.unlabeled, roles.target, roles.test, roles.gallery):
        rows = (f"{digests.get(r.path)} {r.label} {r.domain} {r.split} {r.group}" for r in records)
        found.update(repr(sorted(rows)).encode())
    return found.hexdigest()


def _tables(config: Config) -> Tables:
    tables = tomllib.loads(config.to_toml())
    del tables["format"]
    return tables


def _flat(tables: Tables) -> dict[str, Any]:
    return {f"{name}.{key}": value for name, own in tables.items() for key, value in own.items()}
