"""Scores of a classifier, for closed and open sets."""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import fmean, harmonic_mean
from typing import Any, NamedTuple

from afield._arrays import Array
from afield._errors import UserError
from afield._names import class_key
from afield._store.card import UNKNOWN, Card
from afield._store.dataset import Item

Scores = dict[str, Any]
_COVERAGE_POINTS, _SKIPPED = 20, -1


class Named(NamedTuple):
    """As much of a card as its scores need."""

    classes: list[str]
    labels: list[str]

    @classmethod
    def of(cls, labels: list[str]) -> "Named":
        return cls(labels[: len(labels) - (labels[-1] == UNKNOWN)], labels)


def check_reserved_name(classes: Sequence[str]) -> None:
    for name in classes:
        if class_key(name) == UNKNOWN:
            raise UserError(
                f"A source class is named '{name}', and an open-set model keeps that word for"
                " images of no known class. Rename the class, or leave it out with --classes."
            )


def score(
    card: Card | Named,
    truths: Sequence[str | None],
    predicted: Sequence[int],
    domains: Sequence[str],
    confidences: Sequence[float] | None = None,
    groups: Sequence[str | None] | None = None,
    worth: float = 1,
    weights: Sequence[float] | None = None,
) -> Scores:
    """Overall, by class and by domain. Rows with no label are not scored.

    `confidences` adds `coverage`. Rows that share a group, such as a patient, widen the intervals,
    and so does a `worth` of each row under 1. With `weights` the rows are a random draw, and one
    with no label was skipped: each end of an interval takes it for whatever is worst.
    """
    labels, other = card.labels, len(card.classes)
    index_of = {class_key(name): index for index, name in enumerate(card.classes)}
    blank = [None] * len(truths)
    by_domain: dict[str, list[_Row]] = defaultdict(list)
    for truth, guess, domain, sure, group, weight in zip(
        truths,
        predicted,
        domains,
        confidences or blank,
        groups or blank,
        weights or blank,
        strict=True,
    ):
        if truth is not None or weight:
            index = _SKIPPED if truth is None else index_of.get(class_key(truth), other)
            own = _Row(truth or "", index, guess, sure or 0.0, group, weight or 1.0)
            by_domain[domain].append(own)
    rows = list(itertools.chain(*by_domain.values()))
    scored = [row for row in rows if row.truth < len(labels)]
    scores = _summary(rows, labels, other, worth) | {"per_class": _per_class(scored, labels, worth)}
    if confidences is not None:
        scores["coverage"] = _coverage(scored, worth)
    parts = {name: _summary(own, labels, other, worth) for name, own in by_domain.items()}
    return scores | {"domains": parts}


def scores_of(
    card: Card | Named,
    items: Sequence[Item],
    predicted: Array,
    confidence: Array,
    worth: float = 1,
    weights: Sequence[float] | None = None,
) -> Scores:
    truths, domains, groups = zip(*((i.label, i.domain, i.group) for i in items), strict=True)
    found = predicted.tolist(), domains, confidence.tolist()
    return score(card, truths, *found, groups, worth, weights)


def weighted_interval(
    hits: Array, weights: Array, groups: Array, worth: float, may_miss: float
) -> dict[str, float]:
    tally = _Tally(worth)
    for hit, weight, group in zip(hits.tolist(), weights.tolist(), groups.tolist(), strict=True):
        tally.add(_Row("", 0, int(not hit), 0, group, weight))
    return tally.interval(may_miss)


def wilson_interval(hits: float, total: float) -> dict[str, float]:
    """Holds the true share 95 times in 100, if the rows are a random sample."""
    z = 1.96
    centre = (hits + z * z / 2) / (total + z * z)
    half = z * math.sqrt(hits * (total - hits) / (total or 1) + z * z / 4) / (total + z * z)
    return {"low": max(centre - half, 0.0), "high": min(centre + half, 1.0)}


class _Row(NamedTuple):
    label: str  # as the user wrote it
    truth: int
    guess: int
    confidence: float
    group: str | None
    weight: float


class _Tally:
    """How many images of some kind are right, each by its weight."""

    def __init__(self, worth: float) -> None:
        self.images = self.right = 0
        self.hits = self.total = 0.0
        self._worth, self._squares = worth, [0.0, 0.0]  # of the misses' weights, and the hits'
        self._groups: dict[str, list[int]] = defaultdict(lambda: [0, 0])  # hits, total

    def add(self, row: _Row) -> None:
        hit = row.truth == row.guess
        self.right, self.images = self.right + hit, self.images + 1
        self.hits, self.total = self.hits + hit * row.weight, self.total + row.weight
        self._squares[hit] += row.weight**2
        if row.group is not None:
            self._groups[row.group][0] += hit
            self._groups[row.group][1] += 1

    @property
    def share(self) -> float | None:
        return min(self.hits / self.total, 1.0) if self.total else None

    def interval(self, may_miss: float = 0, may_hit: float = 0) -> dict[str, float]:
        """The two are the weights of the skipped images that could be misses, and hits."""
        effect = (self._design_effect() if self._groups else 1.0) * self._weight() / self._worth
        low = wilson_interval(self.hits / effect, (self.total + may_miss) / effect)
        hits, total = (self.hits + may_hit) / effect, (self.total + may_hit) / effect
        # A model that has learnt every label does a little better than any of its folds.
        high = wilson_interval(min(hits + (self._worth < 1), total), total)
        return {"low": low["low"], "high": high["high"]}

    def _weight(self) -> float:
        """That of an image, as far as the variance goes, which the rarer outcome mostly decides.

        Each outcome gets one more image of full weight, as some may hide where few were drawn.
        """
        sums, share = (self.total - self.hits, self.hits), (self.hits + 1) / (self.total + 2)
        missed, hit = ((own + 1) / (s + 1) for own, s in zip(self._squares, sums, strict=True))
        return share * missed + (1 - share) * hit

    def _design_effect(self) -> float:
        """How many of these images tell as much as one independent image (Kish, 1965)."""
        share, groups = self.right / self.images, self._groups.values()
        alone = self.images - sum(size for _, size in groups)
        alone_hits = self.right - sum(hits for hits, _ in groups)
        usual_size = (alone + sum(size**2 for _, size in groups)) / self.images
        if (count := alone + len(groups)) == 1:
            return usual_size
        between = sum((hits - share * size) ** 2 for hits, size in groups)
        between += alone_hits * (1 - share) ** 2 + (alone - alone_hits) * share**2
        between *= count / (count - 1)
        independent = self.images * share * (1 - share)
        # A few groups that all went well do not show that the next cannot fail whole. So one
        # more is counted, which is all right or all wrong at even odds.
        effect = (between + usual_size**2 / 4) / (independent + usual_size / 4)
        return min(max(effect, 1.0), usual_size)


def _summary(rows: list[_Row], labels: list[str], other: int, worth: float) -> Scores:
    overall, skipped = _Tally(worth), [row.weight for row in rows if row.truth == _SKIPPED]
    classes: dict[int, _Tally] = defaultdict(lambda: _Tally(worth))
    for row in rows:
        if 0 <= row.truth < len(labels):
            overall.add(row)
            classes[row.truth].add(row)
    recall = {labels[index]: own.share or 0.0 for index, own in sorted(classes.items())}
    scores: Scores = {
        "images": overall.images,
        "accuracy": overall.share,
        "balanced_accuracy": fmean(recall.values()) if recall else None,
        "commonest": min(max(own.total for own in classes.values()) / overall.total, 1.0)
        if classes
        else None,
        "interval": overall.interval(sum(skipped), sum(skipped)),
        **({"skipped_images": len(skipped)} if skipped else {}),
    }
    if len(labels) > other:
        known = [value for name, value in recall.items() if name != UNKNOWN]
        os_star, unk = fmean(known) if known else None, recall.get(UNKNOWN)
        hos = None if os_star is None or unk is None else float(harmonic_mean([os_star, unk]))
        scores |= {"hos": hos, "os": scores["balanced_accuracy"], "os_star": os_star, "unk": unk}
    unseen = Counter(row.label for row in rows if row.truth == other)
    return scores | {
        "recall": recall,
        "unscored_classes": [name for name in labels[:other] if name not in recall],
        "unseen_classes": dict(sorted(unseen.items())),
    }


def _per_class(rows: list[_Row], labels: list[str], worth: float) -> Scores:
    """Of each class that some image has or was given."""
    having, given, either = (defaultdict[int, _Tally](lambda: _Tally(worth)) for _ in range(3))
    skipped: dict[int, float] = defaultdict(float)  # by prediction
    for row in rows:
        if row.truth == _SKIPPED:
            skipped[row.guess] += row.weight
            continue
        having[row.truth].add(row)
        given[row.guess].add(row)
        for index in {row.truth, row.guess}:
            either[index].add(row)

    def f1(share: float) -> float:
        """From the share of hits among the images that have the class or were given it."""
        return 2 * share / (1 + share)

    def of(index: int, own: _Tally) -> Scores:
        every, ours = sum(skipped.values()), skipped.get(index, 0)
        return {
            "images": having[index].images,
            "answered": given[index].images,
            "hits": own.right,
            "precision": given[index].share,
            "recall": having[index].share,
            "f1": f1(own.hits / own.total),
            "intervals": {
                "precision": given[index].interval(ours, ours),
                "recall": having[index].interval(every - ours, ours),
                "f1": {end: f1(share) for end, share in own.interval(every, ours).items()},
            },
        }

    return {labels[index]: of(index, own) for index, own in sorted(either.items())}


def _coverage(rows: list[_Row], worth: float) -> list[Scores]:
    """The accuracy of the predictions at or above each of some confidences, the highest first."""
    kept, points, passed, skipped = _Tally(worth), [], 0, 0.0
    surest_first = sorted(rows, key=lambda row: -row.confidence)
    seen, total = 0.0, max(itertools.accumulate(row.weight for row in surest_first), default=0)
    # No threshold can part predictions that are equally sure.
    for confidence, tied in itertools.groupby(surest_first, lambda row: row.confidence):
        for row in tied:
            seen += row.weight
            if row.truth == _SKIPPED:
                skipped += row.weight
            else:
                kept.add(row)
        if kept.images and (reached := int(seen * _COVERAGE_POINTS / total + 1e-9)) > passed:
            passed = reached
            point = {"kept": seen / total, "images": kept.images, "confidence": confidence}
            points.append({**point, "accuracy": kept.share, **kept.interval(skipped, skipped)})
    return points
