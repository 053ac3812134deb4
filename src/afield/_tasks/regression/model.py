"""A model that gives each image a number, with its 90% interval."""

from collections.abc import Iterator

import numpy as np

from afield._arrays import Array
from afield._evaluation.review import REVIEWS
from afield._predict.prediction import Prediction
from afield._predict.predictor import Outputs
from afield._store.card import ValueRule
from afield._store.model import FittedModel
from afield._tasks.linear.model import LinearModel
from afield._tasks.regression.reading import spelt


def rule_of(model: FittedModel) -> ValueRule:
    assert model.card.values
    return model.card.values


def with_interval(rule: ValueRule, output: Array) -> Outputs:
    value = output.clip(rule.lowest, rule.highest)
    low, high = ((value + own * rule.margin).clip(rule.lowest, rule.highest) for own in (-1, 1))
    found = value, low, high, np.full(len(value), rule.basis == "none")
    return dict(zip(Regressor._names, found, strict=True))


class Regressor(LinearModel):
    _names = _fields = ("value", "low", "high", "review")
    _columns = _names[:3]

    @staticmethod
    def _by_one_head(model: FittedModel, rows: Array) -> Outputs:
        return with_interval(rule_of(model), model.head.logits(rows)[:, 0])

    def _predictions(self, outputs: Outputs) -> Iterator[Prediction]:
        for value, low, high, mark in zip(*(outputs[n].tolist() for n in self._names), strict=True):
            yield Prediction(
                None, None, None, review=REVIEWS[mark], value=value, low=low, high=high
            )

    def _cells(self, prediction: Prediction) -> list[str]:
        return [spelt(getattr(prediction, name), 7) for name in self._columns]

    def _more_columns(self, details: bool) -> list[str]:
        return ["review"]

    def _more_cells(self, prediction: Prediction) -> list[str]:
        return [prediction.review or ""]
