"""The parts of a run's text files that people are shown. Anyone may have edited those files."""

import json
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from afield._files import damaged, read_text
from afield._store import formats, run_folder
from afield._store.formats import first_fault, validated

Share = Annotated[float, Field(ge=-1e-4, le=1 + 1e-4)]  # a sum of float32 may pass its end
Verdict = Literal["measured", "estimated", "unknown"]
Count = Annotated[int, Field(ge=0, le=10**15)]


class Part(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Interval(Part):
    low: Share
    high: Share


class Figure(Interval):
    accuracy: Share


class Estimate(Figure):
    commonest: Share | None = None  # what always giving that class would score
    doubts: list[str] = []


class WorstClass(Interval):
    name: str
    recall: Share


class Measured(Figure):
    images: Count
    how: Literal["all", "sample", "cross-validation", "test"]
    estimate_held: bool | None = None
    commonest: Share | None = None
    skipped: Count = 0
    worst: WorstClass | None = None


class Kept(Figure):
    kept: Share
    images: Count
    confidence: Share


class ClassIntervals(Part):
    precision: Interval
    recall: Interval
    f1: Interval


class ClassScores(Part):
    images: Count
    answered: Count
    precision: Share | None
    recall: Share | None
    f1: Share
    intervals: ClassIntervals


class DomainScores(Part):
    images: Count
    accuracy: Share | None
    balanced_accuracy: Share | None
    interval: Interval
    recall: dict[str, Share]
    unseen_classes: dict[str, Count]
    hos: Share | None = None
    os: Share | None = None
    os_star: Share | None = None
    unk: Share | None = None

    @property
    def open_set(self) -> bool:
        return "hos" in self.model_fields_set


class Scores(DomainScores):
    domains: dict[str, DomainScores]
    per_class: dict[str, ClassScores] = {}
    coverage: list[Kept] = []


class Answered(Part):
    target: Share
    sources: Share | None = None


class Notes(Part):
    notes: list[str] = []


class Wish(Part):
    """A limit on the error, or with a class a recall, and how far the labels have proven it."""

    share: Share
    recall_of: str | None = None
    met: bool = False
    labels: Count = 0  # the random ones
    more: Count | None = None  # about how many it still takes, if any number would do
    review: Share | None = None


class Missed(Interval):
    review: Share
    missed: Share
    images: Count


class TradeOff(Part):
    of: str | None  # a class, or else all errors
    points: list[Missed] = Field(min_length=1)


class Review(Notes):
    unsure: Share | None = None
    unfamiliar: Share | None = None
    wishes: list[Wish] = []
    trade_offs: list[TradeOff] = []


class SiteMetrics(Part):
    verdict: Verdict
    estimate: Estimate | None = None
    measured: Measured | None = None
    labels: Count = 0
    unlabelled: Count | None = None  # of its images that the run knows


class Adapted(Part):
    model: str
    labels: Count
    random_labels: Count
    new_classes: list[str] = []
    command: str


class FeatureLimit(Part):
    shown_by: Literal["sources", "labels"]
    accuracy: Share


class ClassifierMetrics(Part):
    verdict: Verdict
    feature_limit: FeatureLimit | None = None
    method: str = ""
    sites: dict[str, SiteMetrics] = {}  # the newest last
    labels_wanted: Count | None = None
    estimate: Estimate | None = None
    measured: Measured | None = None
    answered: dict[str, Answered] = {}
    review: Review | None = None
    adapted: Adapted | None = None
    head: Notes | None = None
    validation: Scores | None = None
    target: Scores | None = None
    test: Scores | None = None

    @property
    def scored(self) -> dict[str, Scores]:
        roles = {"validation": self.validation, "target": self.target, "test": self.test}
        return {role: scores for role, scores in roles.items() if scores}


class Span(Part):
    low: float
    high: float


class Headline(Span):
    """A task's main score, where that is no accuracy."""

    score: float
    constant: float  # of the best answer that ignores the image
    images: Count
    how: Literal["all", "sample", "cross-validation", "test"]
    skipped: Count = 0


class LinearSite(Part):
    verdict: Verdict
    measured: Headline | None = None
    labels: Count = 0


class LinearMetrics(Part):
    """Of tags or numbers. The groups of scores are each task's own."""

    verdict: Verdict
    measured: Headline | None = None
    labels_wanted: Count | None = None
    sites: dict[str, LinearSite] = {}
    adapted: Adapted | None = None
    head: Notes | None = None


class _Train(Part):
    method: str
    steps: Count = 0


class _Auto(Part):
    reasons: list[str] = []


class Recipe(Part):
    train: _Train | None = None
    data: dict[str, Any] = {}
    auto: _Auto = _Auto()
    adapt: dict[str, Any] | None = None  # in place of `train`, in a run that `adapt` wrote


def read_classifier_metrics(folder: Path) -> ClassifierMetrics:
    return formats.METRICS.read(folder / run_folder.METRICS, ClassifierMetrics)


def read_site_metrics(folder: Path) -> dict[str, Any]:
    """By site. A folder with just a model has none."""
    if not (folder / run_folder.METRICS).is_file():
        return {}
    if (stored := run_folder.read_metrics(folder)).get("task", "classify") == "classify":
        read_classifier_metrics(folder)  # which checks them
    else:
        validated(LinearMetrics, stored, folder / run_folder.METRICS)
    sites: dict[str, Any] = stored.get("sites", {})
    return sites


def read_recorded_settings(path: Path) -> Recipe:
    try:
        recipe = validated(Recipe, tomllib.loads(read_text(path, most_bytes=1 << 26)), path)
    except (ValueError, RecursionError) as error:
        raise damaged(path, error) from None
    if recipe.train is None and recipe.adapt is None:
        raise damaged(path, "it has no [train] table")
    return recipe


def read_log(path: Path) -> list[dict[str, float]]:
    """Of a finished run, in which no line is cut short. A run that trained nothing has none."""
    if not path.exists():
        return []
    rows, row_of = [], TypeAdapter(dict[str, float])
    for number, line in enumerate(read_text(path, most_bytes=4 << 30).split("\n"), 1):
        if not line.strip():
            continue
        try:
            rows.append(row_of.validate_json(line))
        except ValidationError as error:
            raise damaged(path, f"line {number}: {first_fault(error)}") from None
        if not 0 <= rows[-1].get("step", -1) < 1e15:
            raise damaged(path, f"line {number} has no valid step")
    return rows


def read_history(path: Path) -> list[dict[str, float]]:
    """The whole lines. A kill can leave the last one cut short."""
    rows = []
    for line in path.read_bytes().splitlines() if path.is_file() else []:
        try:
            row = {name: float(value) for name, value in json.loads(line).items()}
            rows.append({**row, "step": int(row["step"])})
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
            break
    return rows
