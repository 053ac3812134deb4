"""The base of the tasks whose head has one independent output for each tag or number."""

import importlib
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from afield._dataset.roles import DataConfig, Roles, read_roles
from afield._errors import UserError
from afield._evaluation.review import ReviewConfig
from afield._needs import Needs
from afield._predict.model import Scoring
from afield._predict.predictor import Outputs, RunPredictor
from afield._settings import PHOTO_BACKBONE, ModelConfig
from afield._store.card import Card
from afield._store.dataset import Dataset, Item
from afield._store.model import FittedModel
from afield._tasks.base import Batch, Fitted, Outcome, Pupil, ReportValues, Scorer, Task

if TYPE_CHECKING:
    from afield._tasks.linear.scheme import Scheme
    from afield._tasks.sites import Deployment

_ONE_CLASS = "it works on the probabilities of classes that exclude each other"
_REFUSED = {
    **dict.fromkeys(("osbp", "svb"), "it looks for images of no known class"),
    **dict.fromkeys(("fixmatch", "stylematch"), "it guesses one class for each unlabelled image"),
    **dict.fromkeys(("cdan", "mcc", "bnm", "rsc"), _ONE_CLASS),
}


class LinearTask(Task):
    """Its package also holds `scheme.py`, with a `SCHEME`."""

    method = "ridge"
    can_adapt = True
    template = "linear/report.html"

    @property
    def scheme(self) -> "Scheme":
        package = type(self).__module__.rpartition(".")[0]
        found: Scheme = importlib.import_module(f"{package}.scheme").SCHEME
        return found

    def defaults(self, model: ModelConfig, stated: set[str]) -> dict[str, dict[str, Any]]:
        is_frozen = model.freeze and model.pretrained and not model.weights
        return {
            "model": {"backbone": PHOTO_BACKBONE} if is_frozen else {},
            # A crop can change a count or cut off a tag, and a mirror can turn left into right.
            "augment": {"flip": False, "zoom": 1.0},
        }

    def read_roles(self, data: DataConfig) -> Roles:
        if not data.sources:
            raise UserError("Name at least one source of labelled images.")
        if data.labels_per_class or data.target_classes:
            raise UserError("--labels-per-class and data.target_classes are for --task classify.")
        return read_roles(data, self.labels)

    def check(self, roles: Roles, needs: Needs, open_set: bool) -> None:
        if open_set and not needs.unknown_output:
            raise UserError(f"--open-set is for classes, and these labels are {self.labels_are}.")

    def why_not(self, method: str) -> str | None:
        return _REFUSED.get(method)

    def check_wishes(
        self, review: ReviewConfig, priors: Mapping[str, float], new_classes: Collection[str] = ()
    ) -> None:
        given = {"--max-error": review.max_error, "--recall": review.recall, "--priors": priors}
        for option in (name for name, own in (given | {"--new-class": new_classes}).items() if own):
            raise UserError(f"{option} is for classes, and this model learns {self.labels_are}.")

    def conclude(self, fitted: Fitted) -> Outcome:
        from afield._tasks.linear.fitting import conclude

        return conclude(self.scheme, fitted)

    def adapt(self, deployment: "Deployment", review: ReviewConfig) -> Outcome:
        from afield._tasks.linear.fitting import at_each_site

        return at_each_site(self.scheme, deployment, [])

    def pupil(self, deployment: "Deployment", site: str) -> Pupil:
        from afield._tasks.linear.adapter import Adapter

        return Adapter(self.scheme, deployment, site)

    def evaluate(self, predictor: RunPredictor, path: str, asked: Scoring) -> dict[str, Any]:
        from afield._tasks.linear.evaluating import evaluate

        return evaluate(self.scheme, predictor, path, asked)

    def scores(self, labels: list[str], items: list[Item], outputs: Outputs) -> dict[str, Any]:
        from afield._tasks.linear.measuring import scored

        return scored(self.scheme, labels, items, outputs, "test").scores

    def scorer(self, labels: list[str], items: list[Item], outputs: Outputs) -> Scorer:
        from afield._tasks.linear.measuring import scorer

        return scorer(self.scheme, labels, items, outputs)

    def watch(
        self,
        model: FittedModel,
        batches: Iterator[Batch],
        site: str | None,
        metrics: Mapping[str, Any],
    ) -> dict[str, Any]:
        from afield._tasks.linear.monitoring import watch

        return watch(self.scheme, model, batches, site, metrics)

    def report_values(self, folder: Path, card: Card, dataset: Dataset) -> ReportValues:
        from afield._tasks.linear.report import report_values

        return report_values(self.scheme, folder, card, dataset)

    def summary(self, folder: Path) -> str:
        from afield._report.render import render
        from afield._tasks.linear.report import findings_of

        return render("linear/summary.html", folder=folder, found=findings_of(self.scheme, folder))

    def print_run(self, folder: Path) -> list[str]:
        from afield._tasks.linear.report import print_run

        return print_run(self.scheme, folder)

    def print_evaluation(self, scores: dict[str, Any]) -> None:
        from afield._tasks.linear.report import print_evaluation

        print_evaluation(self.scheme, scores)
