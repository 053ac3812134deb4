"""`adapt` and its labels on arrays, with no file, for benchmarks that go many rounds."""

import copy
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from cached import Case, model_of

from afield._arrays import Array
from afield._evaluation.review import ReviewConfig
from afield._evaluation.routing import with_router
from afield._labels.store import LabelStore
from afield._settings import OpenSetConfig
from afield._store.dataset import Dataset, Item
from afield._store.labels import Drawn, Label
from afield._store.model import FittedModel
from afield._tasks.classification.adapter import ClassifierAdapter, Start
from afield._tasks.classification.concluding import SiteOutcome, conclude_site
from afield._tasks.classification.decisions import decide
from afield._tasks.classification.fitting import calibrated
from afield._tasks.classification.refitting import refitted
from afield._tasks.sites import Deployment, place


class Rows(dict[str, Array]):
    """Stands for a run's `Features`."""

    of_plain_images: Array

    def plain(self, own_images: int) -> Array:
        return self.of_plain_images

    def preload(self, files: Mapping[str, str]) -> dict[str, str]:
        return {}

    def of(self, items: Sequence[Item]) -> Array:
        return np.array([self[item.digest] for item in items]).reshape(-1, self.plain(0).shape[1])

    def in_batches(self, items: Sequence[Item]) -> list[Array]:
        return [self.of(items)]


class Rehearsal:
    """It starts as `train` leaves a model with no target."""

    def __init__(self, case: Case) -> None:
        alone = case.only(np.arange(0))
        self.case, self.head, self.classes = case, alone.lda(), case.source.classes
        self.model = model_of(alone, self.head)[0]
        self.features, self.truths = Rows(), dict[str, str]()
        self.features.of_plain_images = case.plain.astype(np.float32)
        self.wanted = ReviewConfig()
        self.ship()

    def branch(self) -> "Rehearsal":
        other = copy.copy(self)
        other.store = self.store.copy()
        return other

    def ship(self) -> "Rehearsal":
        """Only the model's two files go on."""
        self.store = LabelStore(Dataset.empty(self.classes))
        return self

    def arrive(
        self, name: str, batch: Case, seed: int, copies: Sequence[list[int]] = ()
    ) -> "Rehearsal":
        """The seed stands for the images' checksums. `copies` are sets of the batch's rows."""
        random = np.random.default_rng([seed, *name.encode()])
        digests = [random.bytes(16).hex() for _ in batch.truths]
        self.features |= dict(zip(digests, batch.target.astype(np.float32), strict=True))
        self.truths |= {d: self.classes[own] for d, own in zip(digests, batch.truths, strict=True)}
        items, before = [Item(d, d, None, name) for d in digests], self.store.dataset
        dataset = before._replace(
            earlier=before.earlier + before.target,
            near_copies=[[digests[row] for row in own] for own in copies],
        )
        (arrival,) = arrivals = place(self.model, self.features, dataset, {name: items})
        self.site = arrival.site
        target = [item._replace(site=self.site) for item in items]
        self.store.use(dataset._replace(target=target, sites=[self.site]))
        if arrival.has_shifted:
            self.store.draw_anew(self.site)
        deployment = Deployment(self.model, self.features, self.store, [self.site], arrivals)
        start = refitted if self.model.sites else self._as_in_train
        self.adapter = ClassifierAdapter(deployment, self.site, start)
        return self.adapt()

    def adapt(self) -> "Rehearsal":
        self.outcome: SiteOutcome = conclude_site(self.adapter, self.store, self.wanted)
        self.model = self.outcome.model
        self.adapter = copy.copy(self.adapter)  # as the next `adapt` would find it
        self.adapter.model, self.adapter.is_new_head = self.model, False
        return self

    def answer(self, digests: Iterable[str], drawn: Drawn, skipped: Iterable[str] = ()) -> None:
        skipped = set(skipped)
        for digest in digests:
            label = None if digest in skipped else self.truths[digest]
            self.store.put(Label(digest, digest, label, self.site, drawn))

    def teach(self, count: int, at_once: int = 10) -> "Rehearsal":
        for _ in range(count // at_once):
            self.answer((item.digest for item in self.outcome.to_teach(at_once)), "chosen")
            self.adapt()
        return self

    def measure(
        self, count: int, skipped: Iterable[str] = (), by_strata: bool = True
    ) -> "Rehearsal":
        strata = self.outcome.strata() if by_strata else {}
        self.answer(self.store.plan(self.site, strata, count), "random", skipped)
        return self.adapt()

    def predictions(self, batch: Case) -> tuple[Array, Array]:
        """Each row's class, and whether it is marked for review."""
        found = decide(with_router(self.model), batch.target)
        return found.label, found.review > 0

    def accuracy(self, batch: Case) -> float:
        return 100 * float((self.predictions(batch)[0] == batch.truths).mean())

    def _as_in_train(self, model: FittedModel, rows: Array, priors: Array | None) -> Start:
        head, (held, truths) = copy.copy(self.head), self.case.held
        head.notes_ = []
        model = model._replace(head=head.adapt(rows, priors).linear_)
        model = calibrated(model, model.logits(held), truths, OpenSetConfig())
        return Start(model, [], for_labels=head.for_labels_)


def split(case: Case) -> tuple[Case, Case]:
    """The 60% of a target that may be labelled, and the rest, which only scores."""
    order = np.random.default_rng(case.seed).permutation(len(case.truths))
    offered, rest = np.split(order, [len(order) * 3 // 5])
    return case.only(offered), case.only(rest)
