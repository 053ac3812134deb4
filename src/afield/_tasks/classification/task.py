"""Naming each image's class."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from afield._dataset.roles import DataConfig, Roles, read_roles
from afield._dataset.splits import class_names
from afield._errors import UserError
from afield._evaluation.review import ReviewConfig
from afield._evaluation.scores import Named, check_reserved_name, scores_of
from afield._needs import Needs
from afield._predict.model import Scoring
from afield._predict.predictor import Outputs, RunPredictor
from afield._store.card import Card
from afield._store.dataset import Dataset, Item
from afield._store.model import FittedModel
from afield._tasks.base import Batch, Fitted, Outcome, Pupil, ReportValues, Scorer, Task
from afield._tasks.classification.model import Classifier

if TYPE_CHECKING:
    from afield._tasks.sites import Deployment

_MARKET_TRAIN = "bounding_box_train"


class Classification(Task):
    name = "classify"
    model = Classifier
    labels_are = "classes"
    can_adapt = True
    metrics = {"accuracy": "Accuracy", "balanced_accuracy": "Balanced accuracy"}
    open_set_metrics = {"hos": "HOS", "os": "OS", "os_star": "OS*", "unk": "UNK"}
    template = "classification/report/report.html"

    def read_roles(self, data: DataConfig) -> Roles:
        return read_roles(data)

    def check(self, roles: Roles, needs: Needs, open_set: bool) -> None:
        classes = roles.named or class_names(roles.sources)
        if _MARKET_TRAIN in classes:
            raise UserError(
                f"The sources hold {_MARKET_TRAIN}, as re-identification data does."
                " Add --task reid."
            )
        if open_set:
            check_reserved_name(classes)

    def conclude(self, fitted: Fitted) -> Outcome:
        from afield._tasks.classification.fitting import conclude

        return conclude(fitted)

    def adapt(self, deployment: "Deployment", review: ReviewConfig) -> Outcome:
        from afield._tasks.classification.outcome import at_each_site
        from afield._tasks.classification.refitting import refitted

        return at_each_site(deployment, refitted, review)

    def watch(
        self,
        model: FittedModel,
        batches: Iterator[Batch],
        site: str | None,
        metrics: Mapping[str, Any],
    ) -> dict[str, Any]:
        from afield._tasks.classification.monitoring import watch

        return watch(model, batches, site, metrics)

    def pupil(self, deployment: "Deployment", site: str) -> Pupil:
        from afield._tasks.classification.lessons import ClassifierPupil

        return ClassifierPupil(deployment, site)

    def evaluate(self, predictor: RunPredictor, path: str, asked: Scoring) -> dict[str, Any]:
        from afield._tasks.classification.evaluating import evaluate

        return evaluate(predictor, path, asked)

    def scores(self, labels: list[str], items: list[Item], outputs: Outputs) -> dict[str, Any]:
        found = outputs["label"], outputs["confidence"]
        return scores_of(Named.of(labels), items, *found)

    def scorer(self, labels: list[str], items: list[Item], outputs: Outputs) -> Scorer:
        from afield._tasks.classification.scorer import scorer

        return scorer(labels, items, outputs)

    def usual_metrics(self, open_set: bool) -> list[str]:
        return ["hos", "os_star", "unk"] if open_set else ["accuracy"]

    def report_values(self, folder: Path, card: Card, dataset: Dataset) -> ReportValues:
        from afield._tasks.classification.report.page import report_values

        return report_values(folder, card, dataset)

    def summary(self, folder: Path) -> str:
        from afield._tasks.classification.report.page import summary

        return summary(folder)

    def print_run(self, folder: Path) -> list[str]:
        from afield._tasks.classification.report.terminal import print_run

        return print_run(folder)

    def print_evaluation(self, scores: dict[str, Any]) -> None:
        from afield._tasks.classification.report.terminal import print_evaluation

        print_evaluation(scores)
