"""What one batch's features say."""

from typing import Any

from scipy import special
from torch import Tensor

from afield._judgement.drift import LEVEL, drift
from afield._judgement.estimate import despite_labels, estimate_accuracy, verdict_on
from afield._judgement.familiarity import familiarity
from afield._judgement.scores import CROSS_VALIDATED, wilson_interval
from afield._model.card import Card
from afield._model.knowledge import Knowledge

_LEAST_FAMILIAR, _FEWEST_IMAGES = 8, 20
# A few strangers hardly move a batch's mean, so their share has a test of its own.
_USUAL_STRANGERS, _STRANGERS_LEVEL = 0.05, 0.01


def judge_batch(
    card: Card, knowledge: Knowledge, paths: list[str], rows: Tensor, logits: Tensor, images: int
) -> dict[str, Any]:
    distinct = rows.unique(dim=0)  # a copy is no more evidence than its original
    drifts = [drift(region, distinct, LEVEL) for region in knowledge.regions]
    nearest = min(drifts, key=lambda found: found.distance)
    strangers = int((familiarity(knowledge.regions, distinct) < 1).sum())
    are_many = special.bdtrc(strangers - 1, len(distinct), _USUAL_STRANGERS) < _STRANGERS_LEVEL
    known, answers = familiarity(knowledge.regions, rows), card.decide(logits)[0]
    notes = []
    if are_many and nearest.distance <= 1:
        notes.append("As a whole it is like the known images, but too many are unfamiliar.")
    if len(distinct) < _FEWEST_IMAGES:
        notes.append(f"With under {_FEWEST_IMAGES} different images, a shift is hard to tell.")

    estimate = estimate_accuracy(card, knowledge.statistics, rows, logits)
    if knowledge.is_taught:
        estimate = despite_labels(estimate)
    if (
        (measured := card.measured)
        and knowledge.target
        and drifts[0].distance <= 1
        and not are_many
    ):
        worth = CROSS_VALIDATED * measured.images
        ends = wilson_interval(measured.accuracy * worth, worth)
        estimate = {"accuracy": measured.accuracy, **ends, "doubts": [], "signals": {}}
        notes.append(f"The figure is from {measured.images:,} labels of a target like this batch.")
    if 2 * strangers > len(distinct):
        doubt = "Most of the images are like none that the model knows."
        estimate |= {"low": 0.0, "doubts": [*estimate["doubts"], doubt]}
    return {
        "images": images,
        "status": "shifted" if nearest.distance > 1 or are_many else "same",
        "estimate": estimate,
        "verdict": verdict_on(estimate),
        "p_value": nearest.p_value,
        "distance": nearest.distance,
        "answered": shares_by_label(card, answers.bincount(minlength=len(card.labels)) / len(rows)),
        "unfamiliar": float((known < 1).float().mean()),
        "least_familiar": [
            {"path": paths[n], "label": card.labels[answers[n]], "familiarity": float(known[n])}
            for n in known.argsort()[:_LEAST_FAMILIAR]
        ],
        "notes": notes,
    }


def shares_by_label(card: Card, shares: Tensor) -> dict[str, float]:
    """Nothing, if they are from before the model gained a class."""
    fits = len(shares) == len(card.labels)
    return dict(zip(card.labels, shares.tolist(), strict=True)) if fits else {}
