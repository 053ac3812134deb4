"""A model that names classes."""

from collections.abc import Callable, Iterable, Iterator

from afield._arrays import Array
from afield._evaluation.review import REVIEWS
from afield._predict.model import refuse_matching
from afield._predict.prediction import Prediction
from afield._predict.predictor import Outputs
from afield._store.model import FittedModel
from afield._tasks.classification.decisions import Decisions, decide
from afield._tasks.model import LabellingModel


class Classifier(LabellingModel):
    _names = Decisions._fields
    _fields = ("label", "confidence", "review", "probabilities")

    @classmethod
    def _outputs(cls, model: FittedModel, features: Array) -> Outputs:
        return decide(model, model.neck.rows(features))._asdict()

    def _decoder(
        self, gallery: str | None = None, root: str | None = None, rerank: int = 0
    ) -> Callable[[Outputs], Iterable[Prediction]]:
        refuse_matching(gallery, rerank)
        labels, scored = self._predictor.labels, self._predictor.scored_labels

        def predictions(outputs: Outputs) -> Iterator[Prediction]:
            outputs = {"review": 0 * outputs["label"]} | outputs  # the first ONNX files lack it
            columns = (outputs[name].tolist() for name in self._names)
            for index, confidence, row, mark in zip(*columns, strict=True):
                by_name = dict(zip(scored, row, strict=True))
                yield Prediction(None, labels[index], confidence, None, (), REVIEWS[mark], by_name)

        return predictions

    def _more_columns(self, details: bool) -> list[str]:
        names = self._predictor.scored_labels if details else []
        return ["review", *(f"p_{name}" for name in names)]

    def _more_cells(self, prediction: Prediction) -> list[str]:
        probabilities = (f"{own:.6f}" for own in prediction.probabilities.values())
        return [prediction.review or "", *probabilities]
