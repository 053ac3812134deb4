"""A model with one independent output for each tag or number, and a head for each site."""

import abc
from collections.abc import Callable, Iterable

import numpy as np

from afield._arrays import Array
from afield._evaluation.review import UNFAMILIAR, familiarity
from afield._predict.model import refuse_matching
from afield._predict.prediction import Prediction
from afield._predict.predictor import Outputs
from afield._store.model import FittedModel
from afield._tasks.model import LabellingModel


class LinearModel(LabellingModel):
    @staticmethod
    @abc.abstractmethod
    def _by_one_head(model: FittedModel, rows: Array) -> Outputs:
        """The arrays of `_names`, with `review` true where an answer is unsure."""

    @classmethod
    def _outputs(cls, model: FittedModel, features: Array) -> Outputs:
        return cls._of_rows(model, model.neck.rows(features))

    @classmethod
    def _of_rows(cls, model: FittedModel, rows: Array) -> Outputs:
        each = [cls._by_one_head(own, rows) for own in model.in_use]
        chosen = model.routes(rows), np.arange(len(rows))
        found = {name: np.stack([own[name] for own in each])[chosen] for name in cls._names}
        is_unfamiliar = familiarity(own, rows) < 1 if (own := model.domains.values()) else False
        return found | {"review": np.where(is_unfamiliar, UNFAMILIAR, found["review"])}

    @abc.abstractmethod
    def _predictions(self, outputs: Outputs) -> Iterable[Prediction]: ...

    def _decoder(
        self, gallery: str | None = None, root: str | None = None, rerank: int = 0
    ) -> Callable[[Outputs], Iterable[Prediction]]:
        refuse_matching(gallery, rerank)
        return self._predictions
