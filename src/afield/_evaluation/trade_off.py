"""What sending more images to review would gain, and whether a guarantee held on new labels."""

from typing import Any

import numpy as np

from afield._arrays import Array
from afield._evaluation.scores import weighted_interval
from afield._evaluation.thresholds import SKIPPED, Labelled
from afield._store.card import Card, Guarantee

_SHARES = (0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7)


def trade_off(
    card: Card, name: str | None, logits: Array, random: Labelled, worth: float
) -> dict[str, Any]:
    """The share of a class that is missed, or with no class the error of what is not reviewed.

    `logits` are of images like those to come, and set the threshold for each share.
    """
    index = None if name is None else card.classes.index(name)

    def doubt(own: Array) -> Array:
        predictions, confidence = card.decide(own)
        if index is None:
            return 1 - confidence
        return np.where(predictions == index, -1, card.probabilities(own)[:, index])

    usual, doubts, points = doubt(logits), doubt(random.logits), {}
    is_wrong, is_skipped = card.decide(random.logits)[0] != random.truths, random.truths == SKIPPED
    for share in _SHARES:
        bar = max(float(np.quantile(usual, 1 - share)), 0) if share else np.inf
        kept = doubts <= bar
        counts = kept & ~is_skipped if index is None else random.truths == index
        may_miss = is_skipped & kept & (doubts >= 0)
        if counts.any():
            found = _rate(random, counts, is_wrong & kept, may_miss, worth)
            points[round(float((usual > bar).mean()), 3)] = found
    return {"of": name, "points": [{"review": own, **found} for own, found in points.items()]}


def how_it_held(guarantee: Guarantee, card: Card, found: Labelled, marked: Array) -> dict[str, Any]:
    """`found` has each image's prediction in place of its logits."""
    is_missed, nothing = (found.logits != found.truths) & ~marked, np.zeros_like(marked)
    promises = {None: guarantee.max_error} | {n: 1 - r for n, r in guarantee.recall.items()}
    checks = []
    for name, most in promises.items():
        counts = ~marked if name is None else found.truths == card.classes.index(name)
        if most is not None and counts.any():
            rate = _rate(found, counts, is_missed, nothing, 1)
            held = rate["missed"] <= most + 1e-9
            checks.append({"recall_of": name, "most": most, **rate, "held": held})
    held_all = all(own["held"] for own in checks) if checks else None
    return {
        "held": held_all,
        "review": float(marked @ found.weights / found.weights.sum()),
        "checks": checks,
    }


def _rate(
    of: Labelled, counts: Array, is_missed: Array, may_miss: Array, worth: float
) -> dict[str, Any]:
    weights, hits = of.weights[counts], ~is_missed[counts]
    ends = weighted_interval(hits, weights, of.groups[counts], worth, float(of.weights @ may_miss))
    missed = float(weights @ ~hits / weights.sum())
    return {"missed": missed, "low": 1 - ends["high"], "high": 1 - ends["low"], "images": len(hits)}
