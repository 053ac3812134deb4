"""What a head is, and what it is fitted from."""

import abc
from typing import Any, ClassVar, Literal, NamedTuple, Self

from afield._arrays import Array
from afield._heads.priors import drawn_towards
from afield._linear import Linear
from afield._needs import Needs
from afield._section import Section

FEWEST_TARGET_ROWS, MOST_TARGET_ROWS = 10, 8192


def with_priors(head: Linear, rows: Array, priors: Array) -> tuple[Linear, str]:
    """Also returns what was done."""
    if len(rows) < FEWEST_TARGET_ROWS:
        return head, f"The priors are saved, and take effect from {FEWEST_TARGET_ROWS} images."
    note = "Its biases were set by the class proportions that you gave."
    return drawn_towards(head, rows, priors), note


class Augmentations(NamedTuple):
    """The features of source images that were cropped, turned, recoloured or blurred."""

    rows: Array
    originals: Array  # the source row that each was made from
    changes: dict[str, Array]  # for each kind of change, which rows have it


class Source(NamedTuple):
    """The labelled images' features, with one row an image."""

    rows: Array
    labels: Array  # as the task's `targets` gives them: for a classifier, indices into `classes`
    classes: list[str]
    domains: Array | None = None
    groups: Array | None = None  # no group is split between folds
    augmentations: Augmentations | None = None
    prompts: Array | None = None  # a row a class, whose product with a row is how well they match
    negative_prompts: Array | None = None  # the same, of things that are no class


class Head(abc.ABC):
    """It is fitted to the sources, and then adapted to a target's rows, which may be none.

    One that adapts says so in its `needs`, with `target_if_given`.

    Attributes:
        linear_: A column for each class, and then `unknown_outputs` that together mean "unknown".
        notes_: What was done, in plain words.
        learnt_from_: The rows and labels that it learnt from, if they are more than the sources.
        hyperparameters_: Scalars, saved with the model to adapt it again without the sources.
        target_priors_: The class proportions that it found in the target, if it looked.
        for_labels_: A head for labels to start from, if `linear_` gives most images one class.
    """

    class Config(Section):
        """The head's settings: its table in a recipe."""

    tasks: ClassVar[tuple[str, ...]] = ("classify",)  # whose labels it learns
    needs: ClassVar[Needs] = Needs(stands_alone=True)
    model_defaults: ClassVar[dict[str, Any]] = {}  # for the table [model]
    saturates: ClassVar[bool] = False  # whether it needs only the classes' means and covariance
    class_names: ClassVar[Literal["unused", "help", "alone"]] = "unused"

    linear_: Linear

    def __init__(self, config: Any = None, unknown_outputs: int = 0) -> None:
        self.config, self.unknown_outputs = config or self.Config(), unknown_outputs
        self.notes_: list[str] = []
        self.learnt_from_: tuple[Array, Array] | None = None
        self.hyperparameters_: dict[str, Array] = {}
        self.target_priors_: dict[str, float] | None = None
        self.for_labels_: Linear | None = None

    @abc.abstractmethod
    def fit(self, source: Source) -> Self: ...

    def adapt(self, target: Array, priors: Array | None = None) -> Self:
        """`priors` are the rough class proportions of the target, if the user gave any."""
        if priors is not None:
            self.linear_, note = with_priors(self.linear_, target, priors)
            self.notes_.append(note)
        return self
