"""What a classifier learns of its target once its weights are final, without any label."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from afield._judgement.calibrate import tempered
from afield._judgement.estimate import estimate_accuracy
from afield._judgement.familiarity import fit_region
from afield._model.card import Card
from afield._model.knowledge import Knowledge
from afield._model.region import Region

SAMPLE_ROWS = 2000


class Settled(NamedTuple):
    card: Card
    knowledge: Knowledge
    estimate: dict[str, Any] | None = None
    review_notes: list[str] = []


def settle(
    card: Card, knowledge: Knowledge, rows: Tensor, logits: Tensor, modest: bool = True
) -> Settled:
    """`rows` reach the last layer, and are of a random sample of the target."""
    if not len(rows):
        return Settled(card, knowledge)
    estimate = estimate_accuracy(card, knowledge.statistics, rows, logits)
    card = tempered(card, logits, estimate["accuracy"]) if modest else card
    return Settled(card, knowledge._replace(target=region_of(card, rows, logits)), estimate)


def region_of(
    card: Card, rows: Tensor, logits: Tensor, held: Tensor | None = None
) -> Region | None:
    answers = torch.bincount(card.decide(logits)[0], minlength=len(card.labels))
    return fit_region(rows, answers / len(rows), held)
