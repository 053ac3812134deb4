"""How often a model is right on a target, told without any target label."""

import math
from typing import Any

import numpy as np

from afield._arrays import Array
from afield._evaluation import proxies
from afield._evaluation.scores import wilson_interval
from afield._heads.gaussians import Gaussians
from afield._heads.priors import of_every_class
from afield._store.card import Card
from afield._store.state import ClassStatistics

Estimate = dict[str, Any]
UNDECIDED = "The target may be mostly one class, and nothing shows whether it is."
MAY_BE_SKEWED = (
    "It takes the target for a mix of the classes, and is wrong if one class is most of it."
)

# The interval's half-width over the root of the estimated error, and the least that it is far from
# the sources or among new classes. benchmarks/estimate.py fits both.
_HALF_WIDTH, _HALF_WIDTH_AFAR = 0.36, 0.19
_MOST_ABOVE_VALIDATION = 0.08
_FEWEST_ROWS, _LOWEST_TRUSTED, _LEAST_OVERLAP = 30, 0.5, 0.65
_LEAST_OVER_CHANCE, _STRONG_EVIDENCE = 0.45, 1.0  # the first is of the way from chance to all
_WIDEST_TRUSTED = 0.5


def estimate_accuracy(
    card: Card, sources: ClassStatistics | None, rows: Array, logits: Array
) -> Estimate:
    """`rows` reach the head, and are of a random sample of the target."""
    predictions, gaussians = card.decide(logits)[0], sources and Gaussians.from_statistics(sources)
    given = None
    if card.priors and sources and len(card.classes) == len(sources.counts):
        given = of_every_class(card.priors, card.classes, sources.counts)
    found = {
        "rival_agreement": gaussians
        and proxies.rival_agreement(gaussians, rows, predictions, given),
        "neighbour_agreement": proxies.neighbour_agreement(rows, predictions, len(card.labels)),
        "share_overlap": sources
        and proxies.prior_overlap(sources.counts if given is None else given, predictions),
        "distance": gaussians and proxies.distance(gaussians, rows),
        "class_mix": gaussians and proxies.evidence_of_a_shift(gaussians, rows),
    }
    signals = {name: value for name, value in found.items() if value is not None}
    commonest = np.bincount(predictions).max() / len(rows)
    return estimate_from(signals, card, len(rows)) | {"commonest": float(commonest)}


def estimate_from(signals: dict[str, float], card: Card, images: int) -> Estimate:
    agreed = signals.get("rival_agreement", 1) * signals.get("neighbour_agreement", 1)
    held = card.validation
    in_domain = wilson_interval(held.accuracy * held.images, held.images)["high"] if held else 1
    is_above_validation = agreed > in_domain + _MOST_ABOVE_VALIDATION
    accuracy = in_domain if is_above_validation else agreed
    half = math.hypot(_HALF_WIDTH * math.sqrt(1 - accuracy), 0.5 / math.sqrt(images))
    is_open = card.unknown.kind != "none"
    farness = 1 if is_open else min(signals.get("distance", 0) / 2, 1)
    half = max(half, farness * _HALF_WIDTH_AFAR)
    low, high = accuracy - half, accuracy + half

    chance = 1 / len(card.labels)
    is_near_chance = agreed < max(chance + _LEAST_OVER_CHANCE * (1 - chance), _LOWEST_TRUSTED)
    mix = math.inf if card.priors or is_open else signals.get("class_mix", math.inf)

    # Any of these leaves no figure to trust.
    grave = {
        "Nothing has checked this model: it holds no labelled images' statistics to compare its"
        " predictions with.": "rival_agreement" not in signals,
        "The predicted class proportions are far from those expected. Either the target's really"
        " are, or the model has collapsed onto a few classes.": (
            signals.get("share_overlap", 1) < _LEAST_OVERLAP
        ),
        "Other heads or nearest neighbours contradict many predictions.": is_near_chance,
        UNDECIDED: mix <= 0,
        "There are too few target images to tell.": images < _FEWEST_ROWS,
    }
    mild = {
        MAY_BE_SKEWED: 0 < mix < _STRONG_EVIDENCE,
        "The target may hold new classes, whose mistakes the estimate cannot see.": is_open,
        "The model does worse on its own sources than it seems to do here.": is_above_validation,
        "The target lies far from the sources, where the estimate can be far too high.": (
            signals.get("distance", 0) > 2
        ),
    }
    if any(grave.values()):
        low, high = 0, 1
    doubts = [reason for reason, holds in (grave | mild).items() if holds]
    ends = {"low": max(low, 0.0), "high": min(high, 1.0)}
    return {"accuracy": accuracy, **ends, "doubts": doubts, "signals": signals}


def verdict_on(estimate: Estimate) -> str:
    return "unknown" if estimate["high"] - estimate["low"] >= _WIDEST_TRUSTED else "estimated"


def despite_labels(estimate: Estimate) -> Estimate:
    """For a model that has learnt from labels, which the proxy metrics know nothing of."""
    doubt = "The model has learnt from labels, and the estimate does not count what they gained."
    return estimate | {"high": 1.0, "commonest": None, "doubts": [*estimate["doubts"], doubt]}
