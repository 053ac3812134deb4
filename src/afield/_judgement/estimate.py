"""How often a model is right on a target, told without any target label."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from afield._model.card import Card

# The interval's half-width is a floor plus this share of the estimated error. Both come from
# held-out domains; docs/trust.md names them.
_FLOOR, _SHARE_OF_ERROR, _WIDER_IN_DOUBT = 0.02, 0.4, 1.5
_NEIGHBOURS, _FEWEST_ROWS, _MOST_SPREAD, _LOWEST_TRUSTED = 10, 30, 0.25, 0.6
# The other head is the one signal that a model cannot sharpen by adapting, so it counts double.
_WEIGHTS = {"thresholded_confidence": 1, "head_agreement": 2, "neighbour_agreement": 1}


class Sample(NamedTuple):
    """Labelled source rows."""

    logits: Tensor  # of validation rows alone
    features: Tensor
    labels: Tensor


def estimate_accuracy(
    card: Card, train: Sample, validation: Sample, logits: Tensor, features: Tensor
) -> dict[str, Any]:
    """`logits` and `features` are of a random sample of the target."""
    predicted = card.decide(logits)[0]
    found = {
        "thresholded_confidence": _thresholded_confidence(card, validation, logits),
        "head_agreement": _head_agreement(card, train, validation, predicted, features),
        "neighbour_agreement": _neighbour_agreement(len(card.classes), predicted, features),
    }
    signals = {name: value for name, value in found.items() if value is not None}
    total = sum(_WEIGHTS[name] for name in signals)
    accuracy = sum(_WEIGHTS[name] * value for name, value in signals.items()) / total
    spread = max(signals.values()) - min(signals.values())
    collapsed = _collapsed(predicted, train.labels)
    reasons = {
        "The target may hold new classes, whose mistakes no sign shows.": card.unknown.kind
        != "none",
        "There are few validation images to learn the model's errors from.": (
            len(validation.labels) < _FEWEST_ROWS
        ),
        "There are few target images.": len(logits) < _FEWEST_ROWS,
        "The signs that the estimate rests on disagree.": spread > _MOST_SPREAD,
        "The model is often wrong there, where estimates are poor.": accuracy < _LOWEST_TRUSTED,
        "One class takes nearly all the answers, which agree whether right or wrong.": collapsed,
    }
    doubts = [reason for reason, holds in reasons.items() if holds]
    half = max(_FLOOR + _SHARE_OF_ERROR * (1 - accuracy), spread / 2)
    half = math.hypot(half * (_WIDER_IN_DOUBT if doubts else 1), 0.5 / math.sqrt(len(logits)))
    low, high = max(accuracy - half, 0.0), min(accuracy + half, 1.0)
    if collapsed:
        low = 0.0  # the target may hold nothing of that one answer
    return {"accuracy": accuracy, "low": low, "high": high, "doubts": doubts, "signals": signals}


def _thresholded_confidence(card: Card, validation: Sample, logits: Tensor) -> float:
    """The share above the score that as many validation rows lie below as are wrong.

    Garg et al., ICLR 2022. With no validation rows, the mean confidence.
    """
    sure, held = ((rows / card.temperature).softmax(1) for rows in (logits, validation.logits))
    if not len(held):
        return float(sure.amax(1).mean())
    # Half an error more, since a flawless validation set does not prove a flawless model.
    error = ((held.argmax(1) != validation.labels).sum() + 0.5) / (len(held) + 1)
    return float((sure.amax(1) >= held.amax(1).quantile(error)).float().mean())


def _head_agreement(
    card: Card, train: Sample, validation: Sample, predicted: Tensor, features: Tensor
) -> float:
    """How often the nearest training image has the class that the model answers."""

    def agreement(answers: Tensor, rows: Tensor) -> float:
        nearest = (normalize(rows) @ normalize(train.features).T).argmax(1)
        return float((train.labels[nearest] == answers).float().mean())

    if not (known := predicted < len(card.classes)).any():
        return 0.0
    share = agreement(predicted[known], features[known])
    if len(validation.labels):
        # On validation, agreement misses accuracy by a known gap. About half of it carries over.
        answers = validation.logits.argmax(1)
        accuracy = float((answers == validation.labels).float().mean())
        share += (accuracy - agreement(answers, validation.features)) / 2
    return min(max(share, 0.0), 1.0)


def _neighbour_agreement(classes: int, predicted: Tensor, features: Tensor) -> float | None:
    """How often target images that look alike get the same answer."""
    if not (count := min(_NEIGHBOURS, len(features) // classes // 3)):
        return None
    unit = normalize(features)
    nearest = (unit @ unit.T).fill_diagonal_(-torch.inf).topk(count).indices
    return float((predicted[nearest] == predicted[:, None]).float().mean())


def _collapsed(predicted: Tensor, labels: Tensor) -> bool:
    """Whether one answer is far commoner than any class is in the sources."""
    answers, classes = (float(rows.bincount().max()) / len(rows) for rows in (predicted, labels))
    return answers > max(0.8, classes + 0.25)
