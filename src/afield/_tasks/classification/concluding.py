"""From a site's taught head to its calibration, its thresholds and the images to label next."""

from typing import Any, NamedTuple

import numpy as np

from afield._arrays import Array
from afield._evaluation.calibration import fit_temperature
from afield._evaluation.estimate import Estimate
from afield._evaluation.review import ReviewConfig, is_unsure
from afield._evaluation.thresholds import SKIPPED, Labelled, fit_review
from afield._evaluation.trade_off import trade_off
from afield._labels.draws import by_strata, strata_of
from afield._labels.samples import sample_at
from afield._labels.store import LabelStore
from afield._labels.worth import FEWEST_LABELS, worth_of
from afield._report.wording import counting
from afield._store.card import Measurement, ReviewRule
from afield._store.dataset import Item
from afield._store.metrics import Wish
from afield._store.model import FittedModel
from afield._store.state import short_checksum
from afield._tasks.classification.adapter import ClassifierAdapter, Learnt
from afield._tasks.classification.measuring import Measured, measure

# A class is sought if --priors gives it at most the first share. One that --recall names is sought
# up to the second share of the predictions, and for the first labels in any case.
_RARE, _COMMON, _LABELS_TO_TELL = 0.1, 0.2, 20


class SiteOutcome(NamedTuple):
    model: FittedModel
    learnt: Learnt
    estimate: Estimate | None
    measured: Measured | None  # by the labels that were handed over
    wishes: list[Wish]
    trade_offs: list[dict[str, Any]]
    unsure: float  # the share of the site's images, out of fold
    head: dict[str, Any]  # what was done
    news: list[str]  # as much of that as the terminal shows

    def sought(self, is_sure: bool = False) -> int | None:
        """A class that the user must not miss, unless it is common, or else a rare one.

        Before some labels, a head may take a rare class for a common one.
        """
        card, update = self.model.card, self.learnt.update
        may_be_rare = not is_sure and len(update.labels.rows) < _LABELS_TO_TELL
        for index in map(card.classes.index, card.review.recall):
            if may_be_rare or (self.learnt.logits.argmax(1) == index).mean() <= _COMMON:
                return index
        rare = sorted((share, name) for name, share in card.priors.items() if 0 < share <= _RARE)
        return card.classes.index(rare[0][1]) if rare else update.rare_class()

    def to_teach(self, count: int) -> list[Item]:
        return self.learnt.update.worth_labelling(count, self.sought())

    def strata(self) -> dict[str, bool]:
        if (index := self.sought(is_sure=True)) is None:
            return {}
        logits = self.learnt.logits
        lead = logits[:, index] - np.delete(logits, index, 1).max(1)
        return strata_of([item.digest for item in self.learnt.update.items], lead)


def conclude_site(
    adapter: ClassifierAdapter, store: LabelStore, asked: ReviewConfig
) -> SiteOutcome:
    """The store's labels get the predictions that may score them."""
    learnt, site = adapter.learn(store), adapter.site
    model, logits, items = learnt.model, learnt.logits, learnt.update.items
    assert model.site
    # These have no prediction by a head that had not learnt them.
    for_good = {
        digest
        for digest in model.learnt_among(item.digest for item in items)
        if short_checksum(digest) not in model.site.labelled - model.site.labelled_earlier
    }
    row_of = {item.digest: row for row, item in enumerate(items) if item.digest not in for_good}
    sample = sample_at(store, site, to_score=False).only(row_of)
    random = _as_arrays(model, sample.items, sample.weights, logits, row_of)
    is_measured = random is not None and sample.labelled >= FEWEST_LABELS
    if random and is_measured and model.card.unknown.kind != "threshold":
        answered = random.truths != SKIPPED
        temperature = fit_temperature(random.logits[answered], random.truths[answered])
        model = model.updated(temperature=temperature)

    predicted, confidence = (own.tolist() for own in model.card.decide(logits))
    known = {digest: (predicted[row], confidence[row]) for digest, row in row_of.items()}
    for digest, own in store.labels.items():
        if own.site == site:
            pair = known.get(digest)
            prediction = pair and (model.card.labels[pair[0]], min(pair[1], 1.0))
            store.labels[digest] = own._replace(prediction=prediction)
    measured = (
        measure(model, store, [site], lambda _: known, to_score=False) if is_measured else None
    )

    is_as_it_was = not (adapter.is_new_head or learnt.is_new_head or is_measured)
    earlier, unseen = model.card.review, logits[[*row_of.values()]] if row_of else logits
    asked = asked.for_classes(model.card.classes)
    wanted = ReviewConfig(
        max_error=asked.max_error or earlier.max_error, recall=earlier.recall | asked.recall
    )
    rule, wishes = fit_review(model.card, wanted, unseen, random, None)
    if is_as_it_was and (earlier.max_error, earlier.recall) == (wanted.max_error, wanted.recall):
        rule = earlier.model_copy(update={"guarantee": None} if adapter.has_shifted else {})
        share = float(is_unsure(model.card, unseen).mean()) if len(unseen) else None
        wishes = [_as_proven(own, rule, share) for own in wishes]
    figure = measured and measured.figure()
    kept = model.card.measured if is_as_it_was and not adapter.has_shifted else None
    model = adapter.with_proportions(model).updated(
        review=rule,
        measured=Measurement(**{k: figure[k] for k in Measurement.model_fields})
        if figure
        else kept,
    )

    worth = worth_of(sample, model.learnt_among(item.digest for item in sample.items))
    worst = [figure["worst"]["name"]] if figure and "worst" in figure else []
    curves = [
        trade_off(model.card, name, unseen, random, worth)
        for name in [*(wanted.recall or worst), None]
        if random and is_measured and (name is None or name in model.card.classes)
    ]
    notes = [*adapter.notes, *learnt.notes]
    if adapter.has_shifted and (earlier.guarantee or learnt.model.card.measured) and not measured:
        notes.append(f"What labels showed of {site} does not count for images that have shifted.")
    elif earlier.guarantee and not rule.guarantee:
        notes.append(f"The guarantee that {site} had ends: the labels at hand do not show it anew.")
    count = len(learnt.update.labels.rows) * learnt.is_new_head
    taught = [f"It then learnt from {counting(count, 'label')}."] * bool(count)
    found = SiteOutcome(
        model,
        learnt,
        adapter.estimate_for(model),
        measured,
        wishes,
        [own for own in curves if own["points"]],
        float(is_unsure(model.card, unseen).mean()) if len(unseen) else 0.0,
        {"notes": [*notes, *adapter.on_the_start, *taught], "target_shares": adapter.priors},
        notes + adapter.on_the_start * (not taught and adapter.is_new_head),
    )
    if wishes and random is None and found.strata():  # the labels to come will weigh less
        dearer = (
            own.model_copy(update={"more": own.more and by_strata(own.more)}) for own in wishes
        )
        return found._replace(wishes=[*dearer])
    return found


def _as_arrays(
    model: FittedModel,
    items: list[Item],
    weights: list[float],
    logits: Array,
    row_of: dict[str, int],
) -> Labelled | None:
    if not items:
        return None
    index_of = {name: index for index, name in enumerate(model.card.labels)}
    truths = np.array([index_of.get(item.label or "", SKIPPED) for item in items])
    groups = np.unique([item.group or item.digest for item in items], return_inverse=True)[1]
    return Labelled(logits[[row_of[i.digest] for i in items]], truths, np.array(weights), groups)


def _as_proven(wish: Wish, rule: ReviewRule, review: float | None) -> Wish:
    """By the labels that an earlier run had."""
    own = rule.guarantee
    if not own or not (wish.recall_of in own.recall if wish.recall_of else own.max_error):
        return wish.model_copy(update={"review": review})
    return wish.model_copy(
        update={"met": True, "labels": own.labels, "more": None, "review": own.review}
    )
