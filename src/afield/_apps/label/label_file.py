"""A person's answers, and the CSV that holds those on suspect labels."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

from afield._files import explaining_write_errors
from afield._readers.reading import read_path, unify_classes
from afield._store.dataset import Item
from afield._store.label_files import write_labels

# How an image came before the person. A "change" alters an answer, and not how it was drawn.
Kind = Literal["random", "chosen", "grid", "suspect", "change"]


class Answer(NamedTuple):
    """With neither a label nor a skip, the image is as if it had never been answered."""

    digest: str
    kind: Kind
    label: str | None = None
    skipped: bool = False


class Answers(Protocol):
    path: Path
    images: dict[str, Item]  # all that it can hold answers for
    labels: dict[str, str]  # by digest, oldest first
    skipped: list[str]

    def kind_of(self, digest: str) -> Kind: ...

    def write(self, answers: Iterable[Answer]) -> None: ...

    def refresh(self) -> None: ...


class LabelFile:
    """Nothing changes in memory until it is on disk, and rows added by hand are kept.

    The table has no place for skips and kinds, which last until the server stops.
    """

    def __init__(self, path: Path, images: Sequence[Item], classes: list[str]) -> None:
        self.path, self._classes = path, classes
        self.images = {image.digest: image for image in images}
        self._digests = {image.path: image.digest for image in images}
        self._rows: dict[str, str] = {}
        self._kinds: dict[str, Kind] = {}
        self._stamp: tuple[int, int] | None = None
        self.labels: dict[str, str] = {}  # by digest, oldest first
        self.skipped: list[str] = []  # oldest first
        self.refresh()

    def kind_of(self, digest: str) -> Kind:
        """How an answered image was offered, or "change" if that is not known."""
        return self._kinds.get(digest, "change")

    def write(self, answers: Iterable[Answer]) -> None:
        """All of them or none."""
        self.refresh()
        by_digest = {answer.digest: answer for answer in answers}
        rows = {p: own for p, own in self._rows.items() if self._digests.get(p) not in by_digest}
        rows |= {self.images[d].path: own.label for d, own in by_digest.items() if own.label}
        if rows:
            write_labels(self.path, rows.items())
        else:  # the other commands refuse a table of no images
            with explaining_write_errors(self.path):
                self.path.unlink(missing_ok=True)
        self.skipped = [digest for digest in self.skipped if digest not in by_digest]
        self.skipped += [digest for digest, own in by_digest.items() if own.skipped]
        self._kinds |= {d: own.kind for d, own in by_digest.items() if own.kind != "change"}
        self._hold(rows)

    def refresh(self) -> None:
        """Takes in what was edited by hand. If the file has gone, the next answer restores it."""
        if self._stamp_now() not in (self._stamp, None):
            reading = read_path(str(self.path), classes=self._classes)
            unify_classes([reading], self._classes)
            self._hold({os.path.abspath(own.path): own.label or "" for own in reading.records})

    def _hold(self, rows: dict[str, str]) -> None:
        self._rows, self._stamp = rows, self._stamp_now()
        self.labels = {
            self._digests[path]: label
            for path, label in rows.items()
            if label and path in self._digests
        }
        self.skipped = [digest for digest in self.skipped if digest not in self.labels]

    def _stamp_now(self) -> tuple[int, int] | None:
        if not self.path.exists():
            return None
        status = self.path.stat()
        return status.st_mtime_ns, status.st_size
