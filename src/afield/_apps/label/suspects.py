"""Reviewing the source labels that the run doubts."""

import csv
import io
from collections.abc import Sequence, Set
from pathlib import Path

from afield import _limits as limits
from afield._apps.label import corrected
from afield._apps.label.label_file import Answer, LabelFile
from afield._apps.label.queue import Offer, Outcome, Queue
from afield._console import command
from afield._errors import UserError
from afield._files import read_text
from afield._store.dataset import Dataset, Item
from afield._store.label_files import inert_label
from afield._store.run_folder import SUSPECTS, unused_name

REVIEWED = "reviewed-labels.csv"


class SuspectQueue(Queue):
    def __init__(self, run: Path, dataset: Dataset) -> None:
        self._run, self._dataset = run, dataset
        self._sources = [*dataset.train, *dataset.validation]
        suspects = _read_suspects(run / SUSPECTS, self._sources, dataset.classes)
        self._suggestions = {image.digest: name for image, name in suspects.items()}
        super().__init__([*suspects], LabelFile(run / REVIEWED, [*suspects], dataset.classes))

    def _pick(self, taken: Set[str]) -> Offer | None:
        waiting = (d for d in self.images if d not in taken and d not in self.skipped)
        return next((Offer(digest, "suspect") for digest in waiting), None)

    def suggestion(self, offer: Offer) -> str | None:
        return self._suggestions[offer.digest]

    @property
    def can_finish(self) -> bool:
        return bool(self._corrections())

    def finish(self) -> Outcome:
        recipe = corrected.write(self._run, self._dataset, self._corrections())
        return Outcome(
            str(self._run / corrected.SOURCES),
            command("train", "--recipe", recipe, "--out", unused_name(self._run)),
        )

    def _write(self, answers: Sequence[Answer]) -> None:
        """What an earlier Finish wrote must not keep a correction that was withdrawn."""
        super()._write(answers)
        if not self.can_finish:
            corrected.remove(self._run)
        elif (self._run / corrected.SOURCES).exists():
            self.finish()

    def _corrections(self) -> dict[str, str]:
        labels = self.labels
        changed = (own for own in self._sources if labels.get(own.digest, own.label) != own.label)
        return {image.digest: labels[image.digest] for image in changed}


def _read_suspects(path: Path, sources: list[Item], classes: list[str]) -> dict[Item, str | None]:
    """Each of the run's sources that the file names, and the class that it suggests."""
    if not path.is_file():
        return {}
    images = {image.path.encode(errors="backslashreplace").decode(): image for image in sources}
    names = {spelling: name for name in classes for spelling in (inert_label(name), name)}
    rows = csv.DictReader(io.StringIO(read_text(path, limits.LIST_BYTES)))
    try:
        return {
            images[row["path"]]: names.get(row["suggested"])
            for row in rows
            if row["path"] in images
        }
    except (KeyError, csv.Error):
        raise UserError(
            f"{path} is no longer a table with the columns path and suggested, with commas between"
            " them. Mend it, or move it away."
        ) from None
