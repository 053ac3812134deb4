"""How often a model is right on a target, told without any target label."""

from typing import Any, NamedTuple

from torch import Tensor

from afield._model.card import Card


class Sample(NamedTuple):
    """Labelled source rows."""

    logits: Tensor
    features: Tensor
    labels: Tensor
    domains: Tensor


def estimate_accuracy(
    card: Card, train: Sample, validation: Sample, logits: Tensor, features: Tensor
) -> dict[str, Any]:
    accuracy = float(card.decide(logits)[1].mean())
    return {"accuracy": accuracy, "low": 0.0, "high": 1.0, "doubts": []}
