"""Which predictions a person should look at."""

from collections.abc import Iterable, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from afield._arrays import Array
from afield._names import by_class
from afield._section import Section
from afield._store.card import Card
from afield._store.plain import Plain
from afield._store.state import Density, Domain

Share = Annotated[float, Field(gt=0, lt=1)]
REVIEWS = (None, "unsure", "unfamiliar")
UNFAMILIAR = REVIEWS.index("unfamiliar")


class ReviewConfig(Section):
    max_error: Share | None = None  # among the predictions that are not marked unsure
    recall: dict[str, Share] = {}  # of a class's images, the share to predict as it or mark unsure

    def for_classes(self, classes: Sequence[str]) -> "ReviewConfig":
        """With each class as the model spells it."""
        return self.model_copy(update={"recall": by_class(self.recall, classes, "--recall")})


def familiarity(domains: Iterable[Domain], rows: Array) -> Array:
    """Below 1, a row lies beyond the limit of every domain. It is 0 for a plain image."""

    def within(densities: list[Density], plain: Plain | None) -> Array:
        lengths = [np.linalg.norm(own.whitened(rows), axis=1) / own.limit for own in densities]
        return np.where(
            plain.holds(rows) if plain else False, 0, 1 / np.min(lengths, 0).clip(min=1e-6)
        )

    return np.asarray(np.max([within(*own) for own in domains], 0))


def is_unsure(card: Card, logits: Array) -> Array:
    predictions, confidence = card.decide(logits)
    unsure: Array = confidence < card.review.unsure_below
    for name, floor in card.review.floors.items():
        index = card.classes.index(name)
        unsure |= (predictions != index) & (card.probabilities(logits)[:, index] >= floor)
    return unsure
