"""What differs between tags and numbers, once a head is to be fitted or scored."""

import abc
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from afield._arrays import Array
from afield._labels.posterior import Loss, correction
from afield._linear import Linear
from afield._predict.predictor import Outputs
from afield._store.card import Card
from afield._store.dataset import Dataset
from afield._store.model import FittedModel
from afield._tasks.linear.model import LinearModel

_FREE = 30.0  # a prior's deviation that leaves its number to the labels


class Held(NamedTuple):
    """Outputs for labelled images, from heads that had not learnt them."""

    outputs: Outputs
    truths: Array
    skipped: int = 0  # images that a random draw asked for in vain

    def only(self, rows: Array) -> "Held":
        return Held({name: own[rows] for name, own in self.outputs.items()}, self.truths[rows])


class Scheme(abc.ABC):
    """`truths` have a column for each output, with NaN for what is not known."""

    model: type[LinearModel]
    title: str  # of the main score
    is_share: bool
    constant_is: str  # the best answer that ignores the image

    @abc.abstractmethod
    def truths(self, labels: Sequence[str | None], names: Sequence[str]) -> Array: ...

    @abc.abstractmethod
    def calibrated(
        self, model: FittedModel, dataset: Dataset, scores: Array, truths: Array, unseen: Array
    ) -> FittedModel:
        """From its head's `scores` for source images. It had not learnt the rows `unseen`."""

    @abc.abstractmethod
    def moved(self, model: FittedModel, rows: Array, home: Array) -> tuple[FittedModel, str]:
        """For a site with no label, whose rows differ from those around `home`. Also a note."""

    @abc.abstractmethod
    def taught(self, start: FittedModel, rows: Array, truths: Array, say: float) -> FittedModel:
        """`rows` are the site's. `say` is the labels' share of all that the head will have seen."""

    def with_margin(self, model: FittedModel, held: Held, is_random: bool) -> FittedModel:
        return model

    @abc.abstractmethod
    def doubt(self, outputs: Outputs) -> Array:
        """How much there is to learn at each image."""

    @abc.abstractmethod
    def errors(self, held: Held) -> Array:
        """Of each image."""

    @abc.abstractmethod
    def score(self, held: Held) -> float:
        """The main one."""

    @abc.abstractmethod
    def bounded(self, low: float, high: float, held: Held) -> tuple[float, float]:
        """An interval of the main score, widened for the skipped images."""

    @abc.abstractmethod
    def scores(self, held: Held, names: Sequence[str]) -> dict[str, Any]:
        """All of them, with the `constant` answer's main score."""

    @abc.abstractmethod
    def texts(self, outputs: Outputs, names: Sequence[str]) -> list[str]:
        """Each image's answer, spelt as a label."""

    @abc.abstractmethod
    def usual(self, outputs: Outputs) -> Array:
        """The mean answer, for each output."""

    @abc.abstractmethod
    def shown(self, score: float) -> str: ...

    @abc.abstractmethod
    def charts(self, held: Held, names: Sequence[str]) -> list[dict[str, Any]]: ...

    @abc.abstractmethod
    def tables(self, groups: dict[str, dict[str, Any]]) -> list[list[list[str]]]:
        """Of some groups of scores. Each table's first row is its header."""

    @abc.abstractmethod
    def remarks(self, card: Card) -> list[str]:
        """What a user must know of the newest site's rule."""

    @abc.abstractmethod
    def moves(self, usual: Mapping[str, float], now: Mapping[str, float]) -> list[str]:
        """Notes on a batch's mean answers."""


def rescaled(head: Linear, scores: Array, truths: Array, loss: Loss) -> tuple[Linear, Array]:
    """With the slope and the offset under which its `scores` fit best. Also those, changed so."""
    centre, spread = scores.mean(0), scores.std(0).clip(min=1e-9)
    usual, none = (scores - centre) / spread, np.empty((len(scores), 0))
    found, more = correction(none, usual, truths, loss, np.array([0, _FREE, _FREE / 3]))
    # A head that is worse than chance on the sources is not turned round.
    slope = (1 + more).clip(min=1e-3) / spread
    head = Linear(head.weight * slope, (head.bias - centre) * slope + found.bias)
    return narrow(head), (scores - centre) * slope + found.bias


def corrected(head: Linear, rows: Array, truths: Array, loss: Loss, deviations: Array) -> Linear:
    """The deviations say how far an output may change: by image, as a whole, and in its slope."""
    centre, labelled = rows.mean(0), ~np.isnan(truths).all(1)
    size = max(float(np.sqrt(np.square(rows - centre).sum(1).mean())), 1e-6)
    outputs, middle = head.logits(rows), head.logits(centre)
    spread = outputs.std(0).clip(min=1e-6)
    inputs, usual = (rows[labelled] - centre) / size, (outputs[labelled] - middle) / spread

    def shifted(own: Array, labels: Array) -> tuple[Array, Array]:
        return loss(own - usual + outputs[labelled], labels)

    found, more = correction(inputs, usual, truths[labelled], shifted, deviations)
    weight = head.weight * (1 + more / spread) + found.weight / size
    return narrow(Linear(weight, middle + found.bias - centre @ weight))


def narrow(head: Linear) -> Linear:
    return Linear(*(own.astype(np.float32) for own in head))
