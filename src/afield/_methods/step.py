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


class Runner(Protocol):
    """The network as the loop lends it to a step."""

    separate_passes: bool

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
    """The batch, the clock, and passes through the network."""

    index: int
    total: int
    source: LabeledRows
    _target: Rows | None
    _unlabeled: Rows | None
    _runner: Runner
    logged: dict[str, Tensor] = field(default_factory=dict)

    @property
    def progress(self) -> float:
        return self.index / self.total

    def _is_first_from(self, progress: float) -> bool:
        return (self.index - 1) / self.total < progress <= self.progress

    @property
    def target(self) -> Rows:
        if self._target is None:
            raise ValueError("This step has no target rows: declare Needs(target=True).")
        return self._target

    @property
    def unlabeled(self) -> Rows:
        """Rows from the target and all other unlabelled images. They are not in `main`."""
        if self._unlabeled is None:
            raise ValueError("This step has no unlabelled rows: declare Needs(unlabeled=True).")
        return self._unlabeled

    @cached_property
    def main(self) -> Pass:
        """The source rows, then the target's if a method needs them. Computed once for all."""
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
        """A further pass. `update_statistics` says whether BatchNorm remembers it.

        If it does, `momentum` is the batch's share in the statistics, in place of each layer's own.
        """
        styling = PassInfo(False, domains, across) if styled else None
        features, logits = self._runner.run(inputs, styling, update_statistics, momentum)
        return Pass(features, logits, domains, len(inputs))

    def head(self, features: Tensor) -> Tensor:
        """The logits of these features."""
        logits: Tensor = self._runner.head(features)
        return logits

    def task_loss(
        self, logits: Tensor, labels: Tensor | None = None, reduction: str = "mean"
    ) -> Tensor:
        """Against the source's labels, unless others are given."""
        return self._runner.task_loss(
            logits, self.source.labels if labels is None else labels, reduction
        )

    def normalize(self, images: Tensor) -> Tensor:
        """Images from 0 to 1 as the backbone's first layer sees them."""
        return self._runner.normalize(images)

    @contextlib.contextmanager
    def autocast(self) -> Iterator[None]:
        """The run's precision, for a method's own large networks."""
        with self._runner.autocast():
            yield

    def log(self, name: str, value: Tensor) -> None:
        """Record a number that is not a loss."""
        self.logged[name] = value.detach()


def _join(tensors: list[Tensor]) -> Tensor:
    return tensors[0] if len(tensors) == 1 else torch.cat(tensors)
