"""A model that gives each image any number of tags."""

from collections.abc import Iterator

import numpy as np

from afield._arrays import Array
from afield._evaluation.review import REVIEWS
from afield._predict.prediction import Prediction
from afield._predict.predictor import Outputs
from afield._store.model import FittedModel
from afield._tasks.linear.model import LinearModel
from afield._tasks.multilabel.reading import JOIN

UNSURE_BELOW = 0.5


class Tagger(LinearModel):
    _names = ("tags", "confidence", "probabilities", "review")
    _fields = ("label", "labels", "confidence", "review", "probabilities")

    @staticmethod
    def _by_one_head(model: FittedModel, rows: Array) -> Outputs:
        probabilities = 1 / (1 + np.exp(-model.head.logits(rows).clip(min=-80)))
        tags = probabilities >= np.array(model.card.thresholds, np.float32)
        confidence = np.where(tags, probabilities, 1 - probabilities).min(1)
        found = tags.astype(np.int64), confidence, probabilities, confidence < UNSURE_BELOW
        return dict(zip(Tagger._names, found, strict=True))

    def _predictions(self, outputs: Outputs) -> Iterator[Prediction]:
        names, columns = self.classes, (outputs[name].tolist() for name in self._names)
        for flags, confidence, row, mark in zip(*columns, strict=True):
            tags = [name for name, flag in zip(names, flags, strict=True) if flag]
            by_name = dict(zip(names, row, strict=True))
            yield Prediction(
                None, JOIN.join(tags), confidence, None, (), REVIEWS[mark], by_name, tags
            )

    def _more_columns(self, details: bool) -> list[str]:
        return ["review", *(f"p_{name}" for name in self.classes if details)]

    def _more_cells(self, prediction: Prediction) -> list[str]:
        return [prediction.review or "", *(f"{p:.6f}" for p in prediction.probabilities.values())]
