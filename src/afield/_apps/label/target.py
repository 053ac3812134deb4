"""Labelling one site: images that teach the model, in turn with images that measure it."""

import itertools
import os
from collections import defaultdict
from collections.abc import Mapping, Set
from pathlib import Path
from typing import Any

from afield._apps.label.learner import Learner
from afield._apps.label.queue import Offer, Outcome, Queue
from afield._apps.label.target_labels import TargetLabels
from afield._console import command
from afield._evaluation.review import ReviewConfig
from afield._heads.priors import checked
from afield._pipeline.adapt import write_adapted
from afield._pipeline.site import Given, open_sites
from afield._store.run_folder import read_metrics
from afield._tasks.sites import Deployment
from afield._tasks.table import task_named

_SOON = 100  # images that the random draw may still ask for, and a third of the site at most
_ENOUGH_TO_SETTLE = 10  # labels, which show the class proportions as well as a guess would
_ENOUGH_TO_TEACH = 50  # after which a guarantee that is still wanted gets every label


class TargetQueue(Queue):
    file: TargetLabels

    def __init__(self, run: Path, deployment: Deployment) -> None:
        self._run, self._deployment, self._site = run, deployment, deployment.sites[-1]
        self.task = task_named(deployment.model.card.task)
        self.learner, model = Learner(deployment, self._site), deployment.model
        file = TargetLabels(run, deployment.store, self._site, model.card.labels, self.task.labels)
        super().__init__(self.learner.pupil.images, file)
        self._card = (model.at(self._site) if self._site in model.sites else model).card
        self.adapted: Path | None = None
        self._adapted_from: object = None

    @property
    def priors(self) -> dict[str, float]:
        return self.file.store.priors.get(self._site, self._card.priors)

    @property
    def can_finish(self) -> bool:
        return bool(self.labels) or self.priors != self._card.priors

    def expect(self, priors: Mapping[str, float]) -> None:
        """None at all takes back those that were given."""
        self.task.check_wishes(ReviewConfig(), priors)
        is_open = self._card.unknown.kind != "none"
        self.file.write_priors(checked(priors, self._card.classes, is_open))
        self.learner.notice(self.file.store)

    def progress(self) -> dict[str, Any]:
        learner = self.learner
        worst = learner.measured[-1].get("worst") if learner.measured else None
        return {
            "learning": learner.busy,
            "problem": learner.problem,
            "measured": learner.measured,
            "skipped": sum(self.file.kind_of(digest) == "random" for digest in self.skipped),
            "worst": worst and worst | {"class": worst["name"]},
            "guarantee": learner.lesson.wishes,
            "priors": self._on_the_priors(),
        }

    def _on_the_priors(self) -> dict[str, Any] | None:
        if self._card.unknown.kind != "none" or self.task.labels:
            return None
        is_undecided = self.learner.lesson.is_undecided and not self.priors
        return {
            "classes": self._card.classes,
            "given": self.priors,
            "wanted": is_undecided and len(self.labels) < _ENOUGH_TO_SETTLE,
        }

    def lease(self, tab: str) -> list[Offer]:
        lease = super().lease(tab)
        self.learner.notice(self.file.store, at_once=not lease)
        return lease

    def _pick(self, taken: Set[str]) -> Offer | None:
        gone, lesson = self._gone(taken), self.learner.lesson
        random, drawn = self._next_drawn(gone)
        teaching = len(taken) - len(taken & {*self.file.draw[:drawn]})
        is_wanted = teaching >= _ENOUGH_TO_TEACH and any(o["more"] for o in lesson.wishes)
        chosen = [d for d in lesson.order if d not in gone and d in self.images]
        if random and (not chosen or is_wanted or 2 * teaching > len(taken)):
            return Offer(random, "random")
        rest = itertools.chain(chosen, (digest for digest in self.images if digest not in gone))
        return next((Offer(digest, "chosen") for digest in rest), None)

    def _gone(self, taken: Set[str]) -> set[str]:
        return {*taken, *self.skipped, *self.file.store.learnt}

    def _next_drawn(self, gone: Set[str]) -> tuple[str | None, int]:
        """Also returns its place. The draw ends at an image that was confirmed in the grid."""
        if all(digest in gone or digest not in self.images for digest in self.file.draw):
            self.file.draw_more(self.learner.lesson.strata)
        for place, digest in enumerate(self.file.draw):
            if self.file.kind_of(digest) == "grid":
                return None, place
            if digest not in gone and digest in self.images:
                return digest, place
        return None, len(self.file.draw)

    def _grid_candidates(self, taken: Set[str]) -> dict[str, list[str]]:
        """From the far end of the random order, since the grid shows the model's guess."""
        order, gone = self.file.store.order(self._site).digests, self._gone(taken)
        reached = next((n for n, digest in enumerate(order) if digest not in gone), len(order))
        candidates, guesses = defaultdict(list), self.learner.lesson.suggestions
        if self.task.labels:  # whose images share no one answer
            return {}
        for digest in reversed(order[reached + min(_SOON, len(order) // 3) :]):
            if digest not in gone and digest in guesses and digest in self.images:
                candidates[guesses[digest]].append(digest)
        return dict(candidates)

    def suggestion(self, offer: Offer) -> str | None:
        """People agree with a suggestion too readily, which would flatter the measured accuracy."""
        return self.learner.lesson.suggestions.get(offer.digest) if offer.kind == "chosen" else None

    def finish(self) -> Outcome:
        """Writes the adapted run, unless the last one already has these labels."""
        out = self.learner.alone(self._adapt)
        notes = (read_metrics(out).get("head") or {}).get("notes", ())
        return Outcome(str(out), command("predict", out, "IMAGES"), " ".join(notes))

    def _adapt(self) -> Path:
        known = {digest: own.label for digest, own in self.file.store.labels.items()}, self.priors
        if not (self.adapted and self.adapted.is_dir() and known == self._adapted_from):
            out, given = _free_folder_beside(self._run), Given(site=self._site)
            now = open_sites(self._run, *self._deployment[:2], given)
            write_adapted(out, self._run, given, now, ReviewConfig())
            self.adapted, self._adapted_from = out, known
        return self.adapted


def _free_folder_beside(run: Path) -> Path:
    stem = f"{os.path.abspath(run)}-adapted"
    names = itertools.chain([stem], (f"{stem}-{n}" for n in itertools.count(2)))
    return Path(next(name for name in names if not os.path.lexists(name)))
