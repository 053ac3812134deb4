"""A classifier at one site: the head that it starts from, and what the site's labels make of it."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from afield._arrays import Array
from afield._evaluation.calibration import with_confidence_cap
from afield._evaluation.estimate import Estimate, despite_labels, estimate_accuracy
from afield._heads.base import with_priors
from afield._heads.gaussians import moved_back, pooled
from afield._heads.priors import of_every_class
from afield._labels.active_learner import ActiveLearner
from afield._labels.samples import groups_in
from afield._labels.store import LabelStore
from afield._linear import Linear
from afield._report.wording import counting
from afield._store.card import SiteCard
from afield._store.dataset import Item
from afield._store.model import FittedModel, SiteHead
from afield._store.state import SiteState, checksum_of_labels, short_checksum
from afield._tasks.classification.head_changes import before_labels, widened
from afield._tasks.classification.update import Update
from afield._tasks.site_images import SiteImages, can_learn_anew, expecting
from afield._tasks.sites import Deployment


class Start(NamedTuple):
    """A head for a new site, and what was done to get it."""

    model: FittedModel
    notes: list[str]
    priors: dict[str, float] | None = None  # as it finds them
    for_labels: Linear | None = None  # a head that labels should rather start from


StartAt = Callable[[FittedModel, Array, Array | None], Start]  # for these rows, and any priors


class Learnt(NamedTuple):
    model: FittedModel
    update: Update  # with all the labels
    logits: Array  # of the update's rows, by heads that had not learnt them
    is_new_head: bool
    notes: list[str]


def as_trained(model: FittedModel, rows: Array, priors: Array | None, notes: list[str]) -> Start:
    """Of a head that does not adapt itself."""
    if priors is None:
        return Start(model, notes)
    head, note = with_priors(model.head, rows, priors)
    return Start(model._replace(head=head), [*notes, note])


def at_target(model: FittedModel, rows: Array) -> tuple[FittedModel, Estimate]:
    """What a model learns from a random sample of its target, with no label."""
    logits = model.logits(rows)
    estimate = estimate_accuracy(model.card, model.state.statistics, rows, logits)
    return model._replace(
        card=with_confidence_cap(model.card, logits, estimate["accuracy"])
    ), estimate


class ClassifierAdapter(SiteImages):
    def __init__(self, deployment: Deployment, site: str, start: StartAt) -> None:
        super().__init__(deployment, site)
        model, store, rows, state = deployment.model, deployment.store, self._to_fit, self._state
        self._items: list[Item] = []
        self.priors: dict[str, float] | None = None
        self.on_the_start = [f"The head for {site} starts as it was saved."]

        saved = model.at(site).card.priors if site in model.sites else {}
        given = store.priors.get(site, saved)
        at_hand = {*map(short_checksum, store.teaching(site))}
        can_start_anew = len(rows) > 0 and not state.labelled_earlier and state.labelled <= at_hand
        self.is_new_head = self._needs_a_head(model) or (given != saved and can_start_anew)
        if given != saved and not self.is_new_head:
            self.notes.append(f"The head for {site} rests on labels, so the priors do not move it.")
        if self.is_new_head:
            self.model = self._started(model, state, rows, given, start)
        else:
            self.model = model.at(site)._replace(site=state).updated(priors=given)
        unlabelled = before_labels(self.model) if state.labelled else self.model
        self.estimate = at_target(unlabelled, self._sample)[1] if len(rows) else None

    def _started(
        self,
        model: FittedModel,
        state: SiteState,
        rows: Array,
        given: dict[str, float],
        start: StartAt,
    ) -> FittedModel:
        """A site with labels keeps its head, until they are learnt anew from the new start."""
        classes, sources = model.card.classes, model.state.statistics
        counts = sources.counts if sources else np.ones(len(classes))
        priors = of_every_class(given, classes, counts) if given else None
        without = model
        if state.learnt:  # its own labels must have no part in the start
            without = before_labels(model.at(self.site))._replace(site=SiteState())
        fresh, self.on_the_start, self.priors, bold = start(without, rows, priors)
        card = SiteCard(
            site=self.site,
            review=model.card.review.model_copy(update={"guarantee": None}),
            unknown=fresh.card.unknown,
            temperature=fresh.card.temperature,
            priors=given,
        )
        own = SiteHead(card, fresh.head, SiteState(state.densities, state.plain))
        new = model.updated(validation=fresh.card.validation).with_site(own)
        first = at_target(new._replace(head=bold), self._sample)[0] if bold else None
        new = at_target(new, self._sample)[0]
        if state.learnt:
            first, new = first or new, model.at(self.site).updated(priors=given)
        before = first and (*first.head, np.array(first.card.temperature))
        return new._replace(site=state._replace(before_labels=before, labels_checksum=0))

    def learn(self, store: LabelStore) -> Learnt:
        """The new head replaces the old unless it is worse, on labels that neither has learnt."""
        labels, notes = self._labels_in(store)
        new_classes = sorted(set(labels.values()) - set(self.model.card.labels))
        old = self._ready_to_learn(widened(self.model, new_classes), store, set(labels))
        assert old.site
        learnt = {d: label for d, label in labels.items() if short_checksum(d) in old.site.labelled}
        update = self._update(before_labels(old), store, labels)
        fresh = np.array(
            [update.items[row].digest not in learnt for row in update.labels.rows], bool
        )
        earlier = old.learnt_among(labels) - learnt.keys()
        is_unchanged = checksum_of_labels(learnt) == old.site.labels_checksum and not new_classes

        def as_it_was() -> Array:
            return update.only(learnt).out_of_fold if learnt else old.logits(update.rows)

        if is_unchanged and not fresh.any():
            return Learnt(old, update, as_it_was(), False, notes)
        if is_unchanged:
            rows, truths = update.labels.only(fresh)
            theirs = old.card.decide(old.logits(update.rows[rows]))[0] == truths
            ours = update.out_of_fold[rows].argmax(1) == truths
            is_fair = np.array([update.items[row].digest not in earlier for row in rows])
            if is_worse(ours[is_fair], theirs[is_fair]):
                notes.append(_on_keeping(ours[is_fair], theirs[is_fair]))
                return Learnt(old, update, as_it_was(), False, notes)
        return Learnt(self._taught(update, labels), update, update.out_of_fold, True, notes)

    def estimate_for(self, model: FittedModel) -> Estimate | None:
        has_labels = model.site and model.site.learnt
        return despite_labels(self.estimate) if self.estimate and has_labels else self.estimate

    def with_proportions(self, model: FittedModel) -> FittedModel:
        """Those that `watch` will expect of a batch from this site."""
        return expecting(model, proportions(model, self._sample)) if len(self._sample) else model

    def _ready_to_learn(
        self, model: FittedModel, store: LabelStore, labels: set[str]
    ) -> FittedModel:
        site, state = model.site or SiteState(), model.state
        if can_learn_anew(site, store, labels):
            return model
        every = [own for own in (state.statistics, site.statistics) if own]
        return model._replace(
            state=state._replace(statistics=reduce(pooled, every) if state.statistics else None),
            site=SiteState(site.densities, site.plain, labelled_earlier=site.learnt),
        ).updated(unknown_before_labels=None)

    def _update(self, start: FittedModel, store: LabelStore, labels: dict[str, str]) -> Update:
        more = self._beyond_the_sample(store)
        if (items := self._sampled + more) != self._items:
            self._rows = np.vstack([self._sample, self._rows_of(start, more)])
            self._items, self._learner = items, ActiveLearner(self._rows)
        return Update(start, self._learner, items, self._rows, labels, groups_in(store))

    def _taught(self, update: Update, labels: dict[str, str]) -> FittedModel:
        start, model = update.start, update.after()
        if not labels or not start.site:
            return start
        sources, (rows, classes) = model.state.statistics, update.labelled_rows()
        site = start.site._replace(
            statistics=moved_back(sources, rows, classes) if sources and len(rows) else None,
            before_labels=(*start.head, np.array(start.card.temperature)),
            labelled=frozenset(map(short_checksum, labels)),
            labels_checksum=checksum_of_labels(labels),
        )
        was_a_threshold = start.card.unknown if start.card.unknown.kind == "threshold" else None
        return model._replace(site=site).updated(unknown_before_labels=was_a_threshold)


def is_worse(ours: Array, theirs: Array) -> bool:
    """By more than the deviation that chance gives the count. Both say which images are right."""
    lost, won = int((theirs & ~ours).sum()), int((ours & ~theirs).sum())
    return bool(lost - won > (lost + won) ** 0.5)


def proportions(model: FittedModel, rows: Array) -> Array:
    counts = np.bincount(model.card.decide(model.logits(rows))[0], minlength=len(model.card.labels))
    return counts / max(len(rows), 1)


def _on_keeping(ours: Array, theirs: Array) -> str:
    return (
        f"The old head stays: of {counting(len(ours), 'new label')} it gets {theirs.sum():,} right,"
        f" and one that learns from them gets {ours.sum():,}, by cross-validation. The labels are"
        " kept for the next round."
    )
