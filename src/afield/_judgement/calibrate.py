"""Making confidence mean what it says."""

import bisect

import torch
from torch import Tensor
from torch.nn import functional

from afield._model.card import Card


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    """The divisor of the logits that makes the labels likeliest (Guo et al., 2017)."""
    if not len(labels):
        return 1.0
    # As in Platt scaling, n right answers are not proof of certainty. Without this,
    # a validation set with no errors would send the temperature to zero.
    doubt = 1 / (len(labels) + 2)
    candidates = torch.logspace(-1.3, 1.3, 131)

    def loss(index: int) -> float:
        scaled = logits / candidates[index]
        return float(functional.cross_entropy(scaled, labels, label_smoothing=doubt))

    # The loss is convex in 1 / temperature, so it falls and then rises.
    best = bisect.bisect(range(len(candidates) - 1), False, key=lambda i: loss(i + 1) >= loss(i))
    return float(candidates[best])


def tempered(card: Card, logits: Tensor, accuracy: float) -> Card:
    """No surer of these rows, on average, than it is expected to be right."""
    if card.unknown.kind == "threshold":  # its answers would change with the temperature
        return card
    candidates = (card.temperature * torch.logspace(0, 2, 101)).tolist()

    def is_modest(temperature: float) -> bool:
        return float((logits / temperature).softmax(1).amax(1).mean()) <= accuracy

    first = bisect.bisect(candidates[:-1], False, key=is_modest)
    return card.model_copy(update={"temperature": candidates[first]}) if first else card


def fit_threshold(logits: Tensor, temperature: float, reject: float) -> float:
    """The confidence that the share `reject` of these rows falls below."""
    return float((logits / temperature).softmax(1).amax(1).quantile(reject))
