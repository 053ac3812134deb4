"""Labelling the target: images that teach the model, in turn with images that measure it."""

import itertools
import os
from collections import defaultdict
from collections.abc import Set
from pathlib import Path
from typing import Any

from afield._apps.label.label_file import LabelFile
from afield._apps.label.learner import Learner
from afield._apps.label.queue import Offer, Outcome, Queue
from afield._console import command
from afield._evaluation.review import ReviewConfig
from afield._pipeline.adapt import write_adapted
from afield._pipeline.site import Given, with_current_labels
from afield._store.dataset import Item
from afield._store.run_folder import LABELS
from afield._tasks.base import Site
from afield._tasks.classification.refitting import adapter_at

_SOON = 100  # images that the random draw may still ask for, and a third of the target at most


class TargetQueue(Queue):
    def __init__(self, run: Path, site: Site) -> None:
        self._run, self._site, self._adapter = run, site, adapter_at(site)
        images = self._adapter.images
        # The file may also label images that are not in the target.
        known = [*site.labelled.values(), *images]
        super().__init__(images, LabelFile(run / LABELS, known, site.model.card.labels))
        self.learner = Learner(self._adapter, self._labelled())
        self.adapted: Path | None = None
        self._adapted_from: dict[str, str | None] = {}

    def _labelled(self) -> dict[str, Item]:
        return {d: self.file.images[d]._replace(label=own) for d, own in self.labels.items()}

    def progress(self) -> dict[str, Any]:
        return {
            "learning": self.learner.busy,
            "problem": self.learner.problem,
            "measured": self.learner.measured,
            "skipped": sum(self.file.kind_of(digest) == "random" for digest in self.skipped),
            "worst": None,
            "guarantee": [],
        }

    def lease(self, tab: str) -> list[Offer]:
        lease = super().lease(tab)
        self.learner.notice(self._labelled(), at_once=not lease)
        return lease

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

    def _grid_candidates(self, taken: Set[str]) -> dict[str, list[str]]:
        """From the far end of the random order, since the grid shows the model's guess."""
        order, gone, guesses = list(self.images), {*taken, *self.skipped}, self.learner.suggestions
        reached = next((n for n, digest in enumerate(order) if digest not in gone), len(order))
        candidates = defaultdict(list)
        for digest in reversed(order[reached + min(_SOON, len(order) // 3) :]):
            if digest not in gone and digest in guesses:
                candidates[guesses[digest]].append(digest)
        return dict(candidates)

    def suggestion(self, offer: Offer) -> str | None:
        """People agree with a suggestion too readily, which would flatter the measured accuracy."""
        return self.learner.suggestions.get(offer.digest) if offer.kind == "chosen" else None

    def finish(self) -> Outcome:
        """Writes the adapted run, unless the last one already has these labels."""
        out = self.learner.alone(self._adapt)
        return Outcome(str(out), command("predict", out, "IMAGES"))

    def _adapt(self) -> Path:
        site = with_current_labels(self._run, self._site)
        labels = {digest: image.label for digest, image in site.labelled.items()}
        if not (self.adapted and self.adapted.is_dir() and labels == self._adapted_from):
            out = _free_folder_beside(self._run)
            write_adapted(out, self._run, Given(), site, self._adapter, ReviewConfig())
            self.adapted = out
            self._adapted_from = labels
        return self.adapted


def _free_folder_beside(run: Path) -> Path:
    stem = f"{os.path.abspath(run)}-adapted"
    names = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
    return Path(next(name for name in names if not os.path.lexists(name)))
