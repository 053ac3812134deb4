"""What a classifier says of each image, by the head of the site that suits it."""

from typing import NamedTuple

import numpy as np

from afield._arrays import Array
from afield._evaluation.review import UNFAMILIAR, familiarity, is_unsure
from afield._store.model import FittedModel


class Decisions(NamedTuple):
    label: Array  # an index into the card's `labels`
    confidence: Array
    probabilities: Array
    review: Array  # an index into REVIEWS


def decide(model: FittedModel, rows: Array) -> Decisions:
    heads, columns = model.in_use, model.outputs
    each = [_by_one_head(own, rows, columns) for own in heads]
    chosen = model.routes(rows), np.arange(len(rows))
    label, confidence, probabilities, unsure = (
        np.stack(o)[chosen] for o in zip(*each, strict=True)
    )
    for index, own in enumerate(heads):
        # A site's guarantee must also hold for those of its images that go astray.
        if model.router and own.card.review.guarantee:
            objects = each[index].review | (each[index].label != label)
            unsure |= objects & model.router.may_belong(rows, index)
    is_unfamiliar = familiarity(domains, rows) < 1 if (domains := model.domains.values()) else False
    return Decisions(label, confidence, probabilities, np.where(is_unfamiliar, UNFAMILIAR, unsure))


def _by_one_head(model: FittedModel, rows: Array, columns: int) -> Decisions:
    card, logits = model.card, model.logits(rows)
    probabilities = np.pad(card.probabilities(logits), ((0, 0), (0, columns - logits.shape[1])))
    return Decisions(*card.decide(logits), probabilities, is_unsure(card, logits))
