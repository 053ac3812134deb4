"""A model that names classes."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from afield._arrays import Array
from afield._errors import UserError
from afield._evaluation.review import REVIEWS
from afield._predict.model import Model, Scoring
from afield._predict.prediction import Prediction
from afield._predict.predictor import Outputs
from afield._store.model import FittedModel
from afield._tasks.classification.decisions import Decisions, decide


class Classifier(Model):
    _names = Decisions._fields

    @staticmethod
    def _outputs(model: FittedModel, features: Array) -> Outputs:
        return decide(model, model.neck.rows(features))._asdict()

    def _decoder(
        self, gallery: str | None = None, root: str | None = None, rerank: int = 0
    ) -> Callable[[Outputs], Iterable[Prediction]]:
        _refuse_matching("--gallery", gallery)
        _refuse_matching("--rerank", rerank)
        labels, scored = self._predictor.labels, self._predictor.scored_labels

        def predictions(outputs: Outputs) -> Iterator[Prediction]:
            outputs = {"review": 0 * outputs["label"]} | outputs  # the first ONNX files lack it
            columns = (outputs[name].tolist() for name in self._names)
            for index, confidence, row, mark in zip(*columns, strict=True):
                by_name = dict(zip(scored, row, strict=True))
                yield Prediction(None, labels[index], confidence, None, (), REVIEWS[mark], by_name)

        return predictions

    def _more_columns(self, details: bool) -> list[str]:
        return ["review", *(f"p_{name}" for name in self._predictor.scored_labels if details)]

    def _more_cells(self, prediction: Prediction) -> list[str]:
        probabilities = (f"{own:.6f}" for own in prediction.probabilities.values())
        return [prediction.review or "", *probabilities]

    def _evaluate(self, path: str, asked: Scoring) -> dict[str, Any]:
        from afield._tasks.classification.evaluating import evaluate

        _refuse_matching("--rerank", asked.rerank)
        return evaluate(self._run("score the model"), path, asked)


def _refuse_matching(option: str, value: object) -> None:
    if value:
        raise UserError(f"{option} is for models trained with --task reid. Leave it out.")
