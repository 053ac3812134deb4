"""What a method sees of one training step."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Rows:
    """Images with no labels.

    `inputs` is what `Step.run` takes: augmented images from 0 to 1, or the features of a frozen
    backbone. `domains` numbers the sources from 0; next come the target, then unlabelled rows.
    """

    inputs: Tensor
    domains: Tensor
    pixels: Callable[[], Tensor] = field(repr=False)  # even when frozen, given `Needs.pixels`
    strong_view: Callable[[], Tensor] = field(repr=False)

    def __len__(self) -> int:
        return len(self.inputs)


@dataclass(frozen=True)
class LabeledRows(Rows):
    labels: Tensor


@dataclass(frozen=True)
class Pass:
    """The network's output. The first `sources` rows are labelled; the rest are the target's."""

    features: Tensor
    logits: Tensor
    domains: Tensor
    sources: int
    extra: "Pass | None" = None  # rows that a restyler appended on the way

    @property
    def source(self) -> "Pass":
        return self._rows(slice(self.sources), self.sources)

    @property
    def target(self) -> "Pass":
        return self._rows(slice(self.sources, None), 0)

    @property
    def is_target(self) -> Tensor:
        return torch.arange(len(self.logits), device=self.logits.device) >= self.sources

    def _rows(self, rows: slice, sources: int) -> "Pass":
        return Pass(self.features[rows], self.logits[rows], self.domains[rows], sources)


@dataclass(frozen=True)
class PassInfo:
    """What a restyler knows of the pass under way."""

    main: bool
    domains: Tensor
    across: Tensor | None = None  # if set, styles should move between rows that differ in this
    caller: object = None  # the restyler, in a pass that it made itself


class Runner(Protocol):
    """The network as the loop lends it to a step."""

    separate_passes: bool
    consistency: Callable[[Tensor, Tensor, float], Tensor]

    @property
    def head(self) -> nn.Module: ...

    def run(
        self,
        inputs: Tensor,
        styling: PassInfo | None,
        update_statistics: bool,
        momentum: float | None = None,
    ) -> tuple[Tensor, Tensor]: ...

    def styles(self, inputs: Tensor) -> dict[int, Tensor]: ...

    def task_loss(self, logits: Tensor, labels: Tensor, reduction: str) -> Tensor: ...

    def normalize(self, images: Tensor) -> Tensor: ...

    def autocast(self) -> torch.autocast: ...


@dataclass
class Step:
    """One training step as a `Method` sees it: the batch, the clock and the network.

    afield builds it and passes it to the method. The examples here are lines of a method's
    `forward(self, step)`.

    Attributes:
        index, total: The number of this step, counted from 0, and the number of steps in the run.
        source: The N labelled rows, with `inputs`, `labels` (N,) and `domains` (N,). The inputs
            are augmented images (N, 3, H, W) from 0 to 1, or a frozen backbone's features.
        logged: The values that `log` has recorded in this step, by name.

    Example:
        >>> answers = step.main.source.logits.argmax(1)
        >>> step.log("accuracy", (answers == step.source.labels).float().mean())
    """

    index: int
    total: int
    source: LabeledRows
    _target: Rows | None
    _unlabeled: Rows | None
    _runner: Runner
    logged: dict[str, Tensor] = field(default_factory=dict)

    @property
    def progress(self) -> float:
        """The share of the steps that are done, from 0 to 1. Use it to ramp a weight.

        Example:
            >>> weight = min(step.progress / 0.1, 1.0)  # rises over the first tenth of the run
        """
        return self.index / self.total

    def _is_first_from(self, progress: float) -> bool:
        return (self.index - 1) / self.total < progress <= self.progress

    @property
    def target(self) -> Rows:
        """The target's rows, which are like those of `source` but have no labels.

        It raises `ValueError` if no method asked for them, as `Needs(target=True)` does.

        Example:
            >>> step.target.inputs.shape == step.source.inputs.shape
            True
        """
        if self._target is None:
            raise ValueError("This step has no target rows: declare Needs(target=True).")
        return self._target

    @property
    def unlabeled(self) -> Rows:
        """Rows from the target and all other unlabelled images. They are not in `main`.

        It raises `ValueError` if no method asked for them with `Needs(unlabeled=True)`.

        Example:
            >>> rows = step.unlabeled
            >>> guesses = step.run(rows.inputs, rows.domains, update_statistics=False).logits
        """
        if self._unlabeled is None:
            raise ValueError("This step has no unlabelled rows: declare Needs(unlabeled=True).")
        return self._unlabeled

    @cached_property
    def main(self) -> Pass:
        """The network's output for the source rows, and then the target's if a method needs them.

        It is computed once and shared by all methods. It has `features` (N, D), `logits` (N, K),
        `domains` (N,) and `is_target` (N,), and its parts `source` and `target` have the same.

        Example:
            >>> distance = afield.nn.mmd_loss(step.main.source.features, step.main.target.features)
        """
        parts: list[Rows] = [self.source] if self._target is None else [self.source, self._target]
        groups = [[part] for part in parts] if self._runner.separate_passes else [parts]
        plain, extra = [], []
        for group in groups:
            inputs, domains = _join([p.inputs for p in group]), _join([p.domains for p in group])
            outputs = self._runner.run(inputs, PassInfo(True, domains), update_statistics=True)
            plain.append([output[: len(inputs)] for output in outputs])
            extra.append([output[len(inputs) :] for output in outputs])
        domains = _join([part.domains for part in parts])

        def joined(outputs: list[list[Tensor]], extra: Pass | None = None) -> Pass:
            features, logits = (_join(list(column)) for column in zip(*outputs, strict=True))
            return Pass(features, logits, domains, len(self.source), extra)

        return joined(plain, joined(extra) if len(extra[0][0]) else None)

    def run(
        self,
        inputs: Tensor,
        domains: Tensor,
        *,
        update_statistics: bool,
        styled: bool = True,
        across: Tensor | None = None,
        momentum: float | None = None,
    ) -> Pass:
        """Run the network on further rows, apart from the `main` pass.

        Args:
            inputs: N rows of the same kind as `step.source.inputs`.
            domains: The number of each row's domain, shaped (N,).
            update_statistics: Whether BatchNorm remembers this batch in its running statistics.
            styled: Whether a method that restyles may change the feature maps of this pass.
            across: A value for each row, shaped (N,). It asks such a method to move styles
                between rows whose values differ.
            momentum: The batch's share in the running statistics, if they are updated. By default
                each layer uses its own.

        Returns:
            An output like `main`, with `features` (N, D) and `logits` (N, K).

        Example:
            >>> rows = step.source
            >>> plain = step.run(rows.inputs, rows.domains, update_statistics=False, styled=False)
            >>> loss = afield.nn.consistency_loss(plain.logits, step.main.source.logits)
        """
        styling = PassInfo(False, domains, across) if styled else None
        features, logits = self._runner.run(inputs, styling, update_statistics, momentum)
        return Pass(features, logits, domains, len(inputs))

    def _own_pass(self, caller: object) -> Pass:
        """The source rows again, which the restyler can tell from another method's pass."""
        rows = self.source
        outputs = self._runner.run(rows.inputs, PassInfo(False, rows.domains, caller=caller), True)
        return Pass(*outputs, rows.domains, len(rows))

    def head(self, features: Tensor) -> Tensor:
        """Classify `features` (N, D) with the network's last layers, and return logits (N, K).

        Example:
            >>> logits = step.head(afield.nn.reverse_gradient(step.main.target.features))
        """
        logits: Tensor = self._runner.head(features)
        return logits

    def task_loss(
        self, logits: Tensor, labels: Tensor | None = None, reduction: str = "mean"
    ) -> Tensor:
        """Compute the task's loss. A classifier's is cross-entropy, with any label smoothing.

        Args:
            logits: The predictions, shaped (N, K).
            labels: The right classes, shaped (N,). The default is the source's labels.
            reduction: "mean" or "sum" returns a scalar, and "none" a loss for each row.

        Example:
            >>> worst = step.task_loss(step.main.source.logits, reduction="none").max()
        """
        return self._runner.task_loss(
            logits, self.source.labels if labels is None else labels, reduction
        )

    def normalize(self, images: Tensor) -> Tensor:
        """Scale `images` (N, 3, H, W) from the range 0 to 1 to what the backbone's layers see.

        Example:
            >>> images = step.source.pixels()
            >>> step.normalize(images).shape == images.shape
            True
        """
        return self._runner.normalize(images)

    @contextlib.contextmanager
    def autocast(self) -> Iterator[None]:
        """Compute a `with` block in the run's precision. Use it for a large network of your own.

        Example:
            >>> with step.autocast():
            ...     products = step.main.features @ step.main.features.T
        """
        with self._runner.autocast():
            yield

    def log(self, name: str, value: Tensor) -> None:
        """Record the scalar tensor `value` under `name` in the run's log, without training on it.

        Example:
            >>> step.log("confidence", step.main.logits.softmax(1).amax(1).mean())
        """
        self.logged[name] = value.detach()


def _join(tensors: list[Tensor]) -> Tensor:
    return tensors[0] if len(tensors) == 1 else torch.cat(tensors)
