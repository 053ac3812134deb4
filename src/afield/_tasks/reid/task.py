"""Matching identities that training never saw."""

from pathlib import Path
from typing import Any

from afield._dataset.roles import DataConfig, Roles
from afield._dataset.splits import class_names
from afield._errors import UserError
from afield._needs import Needs
from afield._settings import ModelConfig
from afield._store import run_folder
from afield._store.card import Card
from afield._store.dataset import Dataset
from afield._store.outputs import read_matches
from afield._tasks.base import Fitted, Outcome, ReportValues, Task
from afield._tasks.reid.model import Matcher
from afield._tasks.reid.outcome import MatcherOutcome
from afield._tasks.reid.reading import read_identity_roles

# The usual backbone's weights are large, so they hardly move in a short run.
_BACKBONE = "microsoft/resnet-18"


class Reid(Task):
    name = "reid"
    model = Matcher
    labels_are = "identities"
    keeps_head = False
    predict_options = " --gallery KNOWN"
    metrics = {"map": "mAP", "rank1": "Rank 1"}
    headline = "map"
    template = "reid/report.html"

    def defaults(self, model: ModelConfig, stated: set[str]) -> dict[str, dict[str, Any]]:
        layers: dict[str, Any] = {"standardize": True}  # a centred embedding suits cosines
        if model.backbone != "osnet":
            # Larger last maps keep small details. A frozen backbone needs a layer that learns.
            layers |= {"last_stride": 1, "neck": [512] if model.freeze else []}
        if model.pretrained and not model.weights:
            layers["backbone"] = _BACKBONE
        train = {"batch_size": 64, "sampler": "pooled", "label_smoothing": 0.1}
        if not stated & {"train.sampler", "train.domains_per_batch"}:  # other ways to fill a batch
            # The triplet loss (Hermans et al., 2017) needs several images of each identity.
            train |= {"images_per_class": 4, "triplet_weight": 0.2}
        return {
            "data": {"validation": 0.0},  # new identities are the only telling test
            "model": {"image_size": (128, 64), **layers},
            "augment": {"color": 0.1, "shift": 0.05},  # random erasing hurts across data sets
            "train": train,
            "optimizer": {"lr": 1e-3, "warmup": 0.1},  # or the new classifier spoils the backbone
            "mixstyle": {"sites": [1, 2]},
        }

    def read_roles(self, data: DataConfig) -> Roles:
        return read_identity_roles(data)

    def check(self, roles: Roles, needs: Needs, open_set: bool) -> None:
        class_names(roles.sources)
        if open_set or needs.stands_alone:
            raise UserError(
                "--task reid learns an embedding, so --open-set and the methods that only change"
                " a classifier's predictions do not fit. Leave out --method, or try mixstyle."
            )

    def conclude(self, fitted: Fitted) -> Outcome:
        return MatcherOutcome(fitted.model, fitted.dataset, fitted.features)

    def usual_metrics(self, open_set: bool) -> list[str]:
        return [*self.metrics]

    def report_values(self, folder: Path, card: Card, dataset: Dataset) -> ReportValues:
        from afield._tasks.reid.report import match_strip, read_metrics

        matches = read_matches(folder / run_folder.OUTPUTS, dataset)
        strips = [match_strip(*found, card.preprocessing) for found in matches]
        return {"metrics": read_metrics(folder), "findings": strips}, lambda: strips

    def summary(self, folder: Path) -> str:
        from afield._report.render import render
        from afield._tasks.reid.report import read_metrics

        return render("reid/summary.html", folder=folder, matches=read_metrics(folder))

    def print_run(self, folder: Path) -> list[str]:
        if "map" in (metrics := run_folder.read_metrics(folder)):
            self.print_evaluation(metrics)
        return []

    def print_evaluation(self, scores: dict[str, Any]) -> None:
        from afield._tasks.reid.report import print_matching

        print_matching(scores)
