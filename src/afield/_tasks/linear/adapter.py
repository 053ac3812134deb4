"""Tags or numbers at one site: the head that it starts from, and what its labels make of that."""

from typing import NamedTuple

import numpy as np

from afield._arrays import Array
from afield._evaluation.drift import LEVEL, drift
from afield._evaluation.routing import nearest_site
from afield._labels.choosing import most_telling
from afield._labels.samples import groups_in, sample_at
from afield._labels.store import LabelStore
from afield._labels.worth import FEWEST_LABELS
from afield._linear import Linear
from afield._predict.predictor import Outputs
from afield._report.wording import counting
from afield._store.card import SOURCES
from afield._store.dataset import Item
from afield._store.model import FittedModel, SiteHead
from afield._store.state import SiteState, checksum_of_labels, short_checksum
from afield._tasks.base import Lesson
from afield._tasks.linear.measuring import Measured, measured_on
from afield._tasks.linear.scheme import Held, Scheme
from afield._tasks.site_images import SiteImages, can_learn_anew, expecting
from afield._tasks.sites import SAMPLE_ROWS, Deployment

_FOLDS = 10
_NOISE, _OF_THE_LEVEL = 0.5, 1.0  # for choosing images, beside a variance of 1 between them


class Learnt(NamedTuple):
    model: FittedModel
    items: list[Item]
    rows: Array
    outputs: Outputs  # for each image, from a head that had not learnt it
    unseen: dict[str, int]  # the row of each image for which there was such a head
    labelled: Array
    notes: list[str]

    def measured(self, scheme: Scheme, store: LabelStore, to_score: bool) -> Measured | None:
        sample = sample_at(store, self.model.card.site, to_score).only(self.unseen)
        rows = np.array([self.unseen[item.digest] for item in sample.items], int)
        outputs = {name: own[rows] for name, own in self.outputs.items()}
        return measured_on(scheme, self.model, sample, outputs)

    def to_teach(self, scheme: Scheme, count: int) -> list[str]:
        rows = self.rows[:SAMPLE_ROWS] - self.rows[:SAMPLE_ROWS].mean(0)
        kernel = rows @ rows.T
        kernel = kernel / max(float(kernel.diagonal().mean()), 1e-12) + _OF_THE_LEVEL
        doubt = scheme.doubt(scheme.model._by_one_head(self.model, self.rows[:SAMPLE_ROWS]))
        known = self.labelled[self.labelled < SAMPLE_ROWS]
        return [self.items[n].digest for n in most_telling(kernel, _NOISE, known, doubt, count)]


class Adapter(SiteImages):
    def __init__(self, scheme: Scheme, deployment: Deployment, site: str) -> None:
        super().__init__(deployment, site)
        self._scheme, model = scheme, deployment.model
        if self._needs_a_head(model):
            self.model = self._started(model)
        else:
            self.model = model.at(site)._replace(site=self._state)

    def lesson(self, store: LabelStore, count: int) -> Lesson:
        learnt, scheme = self.learn(store), self._scheme
        answers = scheme.model._by_one_head(learnt.model, learnt.rows)
        texts = scheme.texts(answers, learnt.model.card.classes)
        measured = learnt.measured(scheme, store, to_score=False)
        figure = measured and measured.figure()
        return Lesson(
            {item.digest: text for item, text in zip(learnt.items, texts, strict=True)},
            learnt.to_teach(scheme, count),
            figure and figure | _in_words(scheme, figure),
        )

    def learn(self, store: LabelStore) -> Learnt:
        """The new head replaces the old unless it is worse, on labels that neither has learnt."""
        scheme, old, (labels, notes) = self._scheme, self.model, self._labels_in(store)
        state = old.site or SiteState()
        if not can_learn_anew(state, store, set(labels)):
            state = SiteState(state.densities, state.plain, labelled_earlier=state.learnt)
        start = old._replace(head=Linear(*state.before_labels[:2])) if state.before_labels else old
        items = self._sampled + (more := self._beyond_the_sample(store))
        rows = np.vstack([self._sample, self._rows_of(old, more)])
        checksums = [short_checksum(item.digest) for item in items]
        truths = scheme.truths([labels.get(item.digest) for item in items], old.card.classes)
        labelled = np.flatnonzero([item.digest in labels for item in items])
        for_good = np.array([own in state.labelled_earlier for own in checksums], bool)
        fresh = [n for n in labelled if checksums[n] not in state.learnt]
        before = {d: own for d, own in labels.items() if short_checksum(d) in state.labelled}

        def fitted(kept: Array) -> FittedModel:
            own = np.where(kept[:, None], truths, np.nan)
            if not (count := int((~np.isnan(own)).any(1).sum())):
                return start
            return scheme.taught(start, rows, own, count / (count + len(state.labelled_earlier)))

        def out_of_fold(kept: Array, whole: FittedModel) -> Outputs:
            outputs, groups = scheme.model._by_one_head(whole, rows), groups_in(store)
            keys = [groups.get(item.digest, item.digest) for item in items]
            in_turn = dict.fromkeys(keys[row] for row in np.flatnonzero(kept))
            fold_of = {key: n % _FOLDS for n, key in enumerate(in_turn)}
            folds = np.array([fold_of.get(key, -1) for key in keys])
            for held in (folds == fold for fold in set(fold_of.values())):
                for name, own in scheme.model._by_one_head(
                    fitted(kept & ~held), rows[held]
                ).items():
                    outputs[name][held] = own
            return outputs

        is_unchanged = checksum_of_labels(before) == state.labels_checksum
        model, kept = old._replace(site=state), np.array([i.digest in labels for i in items], bool)
        outputs = None
        if fresh or not is_unchanged:
            outputs = out_of_fold(kept, new := fitted(kept))
            ours, theirs = (
                scheme.errors(Held(own, truths).only(np.array(fresh, int)))
                for own in (outputs, scheme.model._by_one_head(old, rows))
            )
            if is_unchanged and _is_worse(ours, theirs):
                notes.append(_on_keeping(len(fresh)))
                outputs = None
            else:
                model = new._replace(site=_with_labels(state, start, labels))
                notes += [f"It then learnt from {counting(len(labels), 'label')}."] * bool(labels)
        outputs = outputs or out_of_fold(np.array([i.digest in before for i in items], bool), old)

        unseen = {item.digest: n for n, item in enumerate(items) if not for_good[n]}
        learnt = Learnt(model, items, rows, outputs, unseen, labelled, notes)
        model = self._with_margin(learnt, store, Held(outputs, truths).only(kept & ~for_good))
        if len(self._sample):
            model = expecting(model, scheme.usual(scheme.model._by_one_head(model, self._sample)))
        return learnt._replace(model=model)

    def _with_margin(self, learnt: Learnt, store: LabelStore, every: Held) -> FittedModel:
        scheme, model = self._scheme, learnt.model
        if found := learnt.measured(scheme, store, to_score=False):
            return scheme.with_margin(model, found.held, is_random=True)
        has_changed = self.has_shifted or model.head is not self.model.head
        if len(every.truths) >= FEWEST_LABELS or has_changed:
            return scheme.with_margin(model, every, is_random=False)
        return model

    def _started(self, model: FittedModel) -> FittedModel:
        """From the head of the sources or of a site with labels, whichever lies nearest."""
        homes = {n: own.densities for n, own in model.sites.items() if own.learnt}
        homes[SOURCES], rows = model.state.sources, self._to_fit
        centres = {name: [one.centre for one in own] for name, own in homes.items()}
        start = model.at(name := nearest_site(centres, rows) if len(rows) else SOURCES)
        if name != SOURCES:
            self.notes.append(f"The head starts as the one for {name}, which lies nearest.")
        if len(rows) and not any(drift(own, rows, LEVEL).distance <= 1 for own in homes[name]):
            start, note = self._scheme.moved(start, rows, (centres[name] or [rows.mean(0)])[0])
            self.notes.append(note)
        else:
            self.notes.append(f"The images are like those of {name}, so the head is not changed.")
        card = start.card.of_site.model_copy(update={"site": self.site})
        state = SiteState(self._state.densities, self._state.plain)
        own = model.with_site(SiteHead(card, start.head, state))
        nothing = Held({}, np.empty((0, len(start.head.bias))))
        return self._scheme.with_margin(own, nothing, False) if name != SOURCES else own


def _with_labels(state: SiteState, start: FittedModel, labels: dict[str, str]) -> SiteState:
    return state._replace(
        before_labels=(*start.head, np.ones(())),
        labelled=frozenset(map(short_checksum, labels)),
        labels_checksum=checksum_of_labels(labels),
    )


def _is_worse(ours: Array, theirs: Array) -> bool:
    """By more than the deviation that chance gives the sum. Both are each image's error."""
    return bool((gaps := ours - theirs).sum() > np.sqrt(np.square(gaps).sum()))


def _on_keeping(count: int) -> str:
    return (
        f"The old head stays: on {counting(count, 'new label')} it errs less than one that learns"
        " from them, by cross-validation. The labels are kept for the next round."
    )


def _in_words(scheme: Scheme, figure: dict[str, float]) -> dict[str, str]:
    score, low, high = (scheme.shown(figure[key]) for key in ("score", "low", "high"))
    return {"headline": f"{scheme.title} {score}", "between": f"between {low} and {high}"}
