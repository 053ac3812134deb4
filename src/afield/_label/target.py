"""Labelling the target: images that teach the model, in turn with images that measure it."""

import itertools
import os
from collections.abc import Set
from pathlib import Path

from afield._adapt.api import adapt
from afield._adapt.teacher import Teacher
from afield._console import command
from afield._engine.run_folder import LABELS
from afield._label.book import Book
from afield._label.learner import Learner
from afield._label.pile import Offer, Outcome, Pile


class TargetPile(Pile):
    def __init__(self, run: Path, teacher: Teacher, classes: list[str], device: str) -> None:
        super().__init__(teacher.images, Book(run / LABELS, teacher.images, classes))
        self._run, self._device = run, device
        self._given = {d: own for d, own in teacher.known.items() if d not in self.images}
        self.learner = Learner(teacher, self.labels)
        self.adapted: Path | None = None
        self._adapted_from: dict[str, str] = {}

    @property
    def labels(self) -> dict[str, str]:
        return self._given | self.book.labels

    def hand(self, tab: str) -> list[Offer]:
        hand = super().hand(tab)
        self.learner.notice(self.labels, at_once=not hand)
        return hand

    def _pick(self, taken: Set[str]) -> Offer | None:
        # Labels measure only while they fill the random order from its start.
        random = 0
        for first in self.images:
            if first in taken:
                random += 1
            elif first not in self.skipped:
                break
        else:
            return None
        if random >= len(taken) - random:
            for digest in self.learner.order:
                if digest not in taken and digest not in self.skipped:
                    return Offer(digest, "chosen")
        return Offer(first, "random")

    def suggestion(self, offer: Offer) -> str | None:
        """People agree with a suggestion too readily, which would flatter the measured accuracy."""
        return self.learner.suggestions.get(offer.digest) if offer.kind == "chosen" else None

    def finish(self) -> Outcome:
        """Writes the adapted run, unless the last one already has these labels."""
        out = self.learner.alone(self._adapt)
        return Outcome(str(out), command("predict", out, "IMAGES"))

    def _adapt(self) -> Path:
        labels = self.labels
        if self.adapted is None or labels != self._adapted_from:
            self.adapted = adapt(
                self._run,
                out=_free_folder_beside(self._run),
                device=self._device,
            ).path
            self._adapted_from = labels
        return self.adapted


def _free_folder_beside(run: Path) -> Path:
    stem = f"{os.path.abspath(run)}-adapted"
    names = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
    return Path(next(name for name in names if not os.path.lexists(name)))
