"""A model that gives each image a label of its own, of whatever kind."""

from typing import Any

from afield._predict.model import Model, Scoring, refuse_matching
from afield._predict.predictor import RunPredictor


class LabellingModel(Model):
    def _evaluate(self, path: str, asked: Scoring) -> dict[str, Any]:
        from afield._tasks.answers import evaluate_exported
        from afield._tasks.table import task_of

        refuse_matching(None, asked.rerank)
        task = task_of(self)
        asked = asked._replace(columns=asked.columns._replace(kind=task.labels))
        if isinstance(self._predictor, RunPredictor):
            return task.evaluate(self._predictor, path, asked)
        return evaluate_exported(task, self, path, asked)
