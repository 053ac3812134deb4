"""What a classifier keeps beside its weights, to be adapted and watched without its sources."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from afield._model.region import Region
from afield._model.statistics import ClassStatistics

_MARK_DIGITS, _MOST_REGIONS = 12, 16
_LARGEST = 1e9  # whose square still fits a float many times over
_HEAD = ("weight", "bias", "temperature")


class Knowledge(NamedTuple):
    """All of it is of the rows that reach the last layer. A model of format 1 has none."""

    statistics: ClassStatistics | None = None  # of the sources
    kept: dict[str, Tensor] = {}  # by the head, to be fitted again
    sources: list[Region] = []  # all of them together first, and then each alone
    target: Region | None = None
    # The rest is of a model that learnt from labels in `adapt`.
    taught: ClassStatistics | None = None  # of those images, moved back to the sources' place
    untaught: tuple[Tensor, Tensor, Tensor] | None = None  # the head before them
    marks: frozenset[int] = frozenset()  # of those images, so that none is ever scored
    earlier_marks: frozenset[int] = frozenset()  # the same, of labels that `untaught` holds too

    @property
    def regions(self) -> list[Region]:
        return [self.target, *self.sources] if self.target else self.sources

    @property
    def is_taught(self) -> bool:
        return bool(self.marks or self.earlier_marks)

    def has_learnt(self, digest: str) -> bool:
        return mark_of(digest) in self.marks or mark_of(digest) in self.earlier_marks

    def tensors(self) -> dict[str, Tensor]:
        records = {"statistics": self.statistics, "taught": self.taught, "target": self.target}
        records |= {f"source{index}": region for index, region in enumerate(self.sources)}
        parts = {name: record._asdict() for name, record in records.items() if record}
        parts["kept"] = self.kept
        parts["untaught"] = dict(zip(_HEAD, self.untaught or (), strict=False))
        marks = {"latest": self.marks, "earlier": self.earlier_marks}
        parts["marks"] = {name: torch.tensor(sorted(own)) for name, own in marks.items() if own}
        return {f"{part}.{name}": one for part, own in parts.items() for name, one in own.items()}


def mark_of(digest: str) -> int:
    """Enough of a file's checksum to know it again."""
    return int(digest[:_MARK_DIGITS], 16)


def knowledge_in(state: Mapping[str, Tensor], width: int, classes: int, columns: int) -> Knowledge:
    """From a model's tensors. Raises ValueError or TypeError where they do not fit it."""

    def part(name: str) -> dict[str, Tensor]:
        start = f"{name}."
        kind = torch.long if name == "marks" else torch.float32
        own = {k.removeprefix(start): v for k, v in state.items() if k.startswith(start)}
        return {key: tensor.to(kind, copy=True) for key, tensor in own.items()}

    def statistics(name: str) -> ClassStatistics | None:
        if not (own := part(name)):
            return None
        _check(found := ClassStatistics(**own), [(classes,), (classes, width), (None, width)])
        if found.counts.min() < 0 or not found.counts.any() or len(found.spread) > width:
            raise ValueError("its statistics are of no images")
        return found._replace(counts=found.counts.long())

    def region(name: str) -> Region | None:
        if not (own := part(name)):
            return None
        rank = len((found := Region(**own)).scales)
        _check(found, [(width,), (rank, width), (rank,), (), (), (width,), (4,), (None,)])
        if min(found.rest, found.limit, found.moments[0]) <= 0:
            raise ValueError("one of its places has no size")
        return found

    untaught, marks = (
        None,
        {name: frozenset(own.flatten().tolist()) for name, own in part("marks").items()},
    )
    if head := part("untaught"):
        untaught = head["weight"], head["bias"], head["temperature"].clamp(1e-6, 1e6)
        _check(untaught, [(width, columns), (columns,), ()])
    if not all(own.ndim == 0 and 0 < own < _LARGEST for own in part("kept").values()):
        raise ValueError("its head's settings are out of range")
    return Knowledge(
        statistics=statistics("statistics"),
        kept=part("kept"),
        sources=[own for index in range(_MOST_REGIONS) if (own := region(f"source{index}"))],
        target=region("target"),
        taught=statistics("taught"),
        untaught=untaught,
        marks=marks.get("latest", frozenset()),
        earlier_marks=marks.get("earlier", frozenset()),
    )


def _check(tensors: Iterable[Tensor], shapes: Iterable[tuple[int | None, ...]]) -> None:
    for tensor, shape in zip(tensors, shapes, strict=True):
        sides = zip(tensor.shape, shape, strict=True)
        if (
            any(wanted not in (None, side) for side, wanted in sides)
            or (tensor.abs() > _LARGEST).any()
        ):
            raise ValueError("its statistics do not fit its head")
