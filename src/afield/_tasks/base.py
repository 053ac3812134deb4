"""What a task is: all that differs between one kind of label and another.

A task's package holds `task.py`, with its `Task`, and `torch_side.py`, with the functions of
`TorchSide`. A task imports its other modules only where they are used, since `predict` must not
wait for those that fit a model or draw a report.
"""

import abc
import importlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

from afield._arrays import Array
from afield._dataset.roles import DataConfig, Roles
from afield._encoders.features import Features
from afield._evaluation.review import ReviewConfig
from afield._needs import Needs
from afield._predict.model import Model, Scoring
from afield._predict.predictor import Outputs, RunPredictor
from afield._readers.label_kind import LabelKind
from afield._settings import ModelConfig, OpenSetConfig, TrainConfig
from afield._store.card import Card
from afield._store.dataset import Dataset, Item, label_indices
from afield._store.model import FittedModel

if TYPE_CHECKING:
    from afield._heads.base import Head
    from afield._labels.store import LabelStore
    from afield._report.pictures import Tile
    from afield._tasks.sites import Deployment

# What the report's template draws, and a function that gives the rows of pictures among that.
ReportValues = tuple[dict[str, Any], Callable[[], list[list["Tile"]]]]


class Fitted(NamedTuple):
    """What `train` hands its task, once the weights are final."""

    model: FittedModel  # not yet calibrated
    features: Features
    dataset: Dataset
    head: "Head | None"  # not yet adapted, or None if the loop trained the last layer
    open_set: OpenSetConfig
    review: ReviewConfig
    priors: Mapping[str, float]


class Outcome(Protocol):
    """A model that is ready to be saved. No target or test label has scored it yet."""

    model: FittedModel

    @property
    def dataset(self) -> Dataset: ...

    def score(self, folder: Path, about: dict[str, Any]) -> dict[str, Any]:
        """Writes what the report draws on, and adds its metrics to `about`. Every rank calls it."""


class Lesson(NamedTuple):
    """What a site's labels so far mean for the labelling page. Images are named by digest."""

    suggestions: dict[str, str]
    order: list[str]  # of the images that would teach most
    figure: dict[str, Any] | None  # as `metrics.json` has it under `measured`
    strata: dict[str, bool] = {}
    wishes: list[dict[str, Any]] = []
    is_undecided: bool = False  # whether the class proportions would help


class Scorer(NamedTuple):
    """One model on some labelled images. Each function takes the rows to score."""

    answers: list[str]
    errors: Array
    overall: Callable[[Array], float]
    per_class: Mapping[str, tuple[Array, Callable[[Array], float]]]  # each with its own rows


class Pupil(Protocol):
    """A model at one site, which the labelling page teaches."""

    images: list[Item]

    def lesson(self, store: "LabelStore", count: int) -> Lesson: ...


class TorchSide(Protocol):
    def loss(self, logits: Any, targets: Any, reduction: str, *, config: TrainConfig) -> Any:
        """Of the training loop. `targets` are rows of what `Task.targets` gives."""

    def consistency(self, logits: Any, other_logits: Any, temperature: float) -> Any:
        """How far two predictions for the same images disagree."""

    def outputs(self, network: Any, model: FittedModel, features: Any) -> tuple[Any, ...]:
        """What `Model._outputs` gives, as tensors, for an ONNX file.

        A model with several heads also passes `site`.
        """


class Task(abc.ABC):
    name: str
    model: type[Model]
    labels_are: str  # in messages
    labels: LabelKind | None = None  # unless each label is a class
    widget: str = "classes"  # that the labelling page asks with
    keeps_head: bool = True  # whether the model predicts through its head
    predict_options: str = ""  # that `afield predict` cannot do without
    method: str = "auto"  # unless the user names one
    can_adapt: bool = False  # whether it can `adapt` and `watch`
    metrics: Mapping[str, str]  # those that a bench may ask for, with their titles
    open_set_metrics: Mapping[str, str] = {}
    plain_metrics: Collection[str] = ()  # that are no shares, and so not shown in percent
    headline: str = "accuracy"  # the metric that a search and `compare` go by
    lower_is_better: bool = False
    template: str  # of the report, under this package

    @property
    def torch_side(self) -> TorchSide:
        package = type(self).__module__.rpartition(".")[0]
        return cast(TorchSide, importlib.import_module(f"{package}.torch_side"))

    def defaults(self, model: ModelConfig, stated: set[str]) -> dict[str, dict[str, Any]]:
        """Settings that a recipe overrides. `stated` are the section.key names that it does."""
        return {}

    @abc.abstractmethod
    def read_roles(self, data: DataConfig) -> Roles: ...

    @abc.abstractmethod
    def check(self, roles: Roles, needs: Needs, open_set: bool) -> None:
        """Refuse what cannot work, before any image is read."""

    def why_not(self, method: str) -> str | None:
        """The reason, if that method of the loop does not suit these labels."""
        return None

    def check_wishes(
        self, review: ReviewConfig, priors: Mapping[str, float], new_classes: Collection[str] = ()
    ) -> None:
        """Refuse those that have no meaning for these labels."""
        return

    def check_card(self, folder: Path, card: Card) -> None:
        """Refuse one that lacks what this task's models need."""
        return

    def targets(self, items: Sequence[Item], dataset: Dataset) -> Array:
        """What a head or the loop is to predict for each of these labelled images."""
        return label_indices(items, dataset.classes)

    @abc.abstractmethod
    def conclude(self, fitted: Fitted) -> Outcome: ...

    def adapt(self, deployment: "Deployment", review: ReviewConfig) -> Outcome:
        raise NotImplementedError

    def evaluate(self, predictor: RunPredictor, path: str, asked: Scoring) -> dict[str, Any]:
        """With all that the run knows of how its images were drawn."""
        raise NotImplementedError

    def scores(self, labels: list[str], items: list[Item], outputs: Outputs) -> dict[str, Any]:
        """Of a model's outputs for some labelled images. `labels` are all that it can give."""
        raise NotImplementedError

    def scorer(self, labels: list[str], items: list[Item], outputs: Outputs) -> Scorer:
        raise NotImplementedError

    def pupil(self, deployment: "Deployment", site: str) -> Pupil:
        raise NotImplementedError

    def watch(
        self,
        model: FittedModel,
        batches: Iterator["Batch"],
        site: str | None,
        metrics: Mapping[str, Any],
    ) -> dict[str, Any]:
        """What `afield.watch` returns. `metrics` are the run's for each site, if it has any."""
        raise NotImplementedError

    @abc.abstractmethod
    def usual_metrics(self, open_set: bool) -> list[str]: ...

    @abc.abstractmethod
    def report_values(self, folder: Path, card: Card, dataset: Dataset) -> ReportValues: ...

    @abc.abstractmethod
    def summary(self, folder: Path) -> str:
        """A few lines of HTML, for a notebook."""

    @abc.abstractmethod
    def print_run(self, folder: Path) -> list[str]:
        """Prints a finished run's scores, and returns the lines that say what to do next."""

    @abc.abstractmethod
    def print_evaluation(self, scores: dict[str, Any]) -> None: ...


class Batch(NamedTuple):
    """A random sample of some images to watch."""

    name: str
    paths: list[str]
    features: Array
    images: int  # in the whole batch
    distinct: list[int]  # the rows that are left if near copies count once
