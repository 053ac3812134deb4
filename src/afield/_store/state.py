"""What a classifier keeps beside its weights, to be adapted and watched without its sources.

All of it is of the rows that reach the head, and none of it is one image's row.
"""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from afield._arrays import Array
from afield._linear import Linear
from afield._store.plain import Plain

_CHECKSUM_DIGITS, _MOST_DENSITIES = 12, 16
_LARGEST = 1e9  # whose square still fits a float many times over
_HEAD = ("weight", "bias", "temperature")


class ClassStatistics(NamedTuple):
    counts: Array  # (classes,)
    means: Array  # (classes, width); zero for a class of one image, whose mean is its row
    spread: Array  # (directions, width); spread.T @ spread is the covariance within classes


class Density(NamedTuple):
    """Of one domain: a Gaussian with a few main directions, and one variance for all others."""

    mean: Array
    directions: Array  # (directions, width), orthonormal
    scales: Array  # one over the deviation along each
    rest: Array  # the same for every other direction
    limit: Array  # the whitened length that nearly all of its images lie within
    bearing: Array  # the mean of its whitened rows at unit length, which a batch is compared with
    moments: Array  # how many those were, and the traces of their covariance's first three powers
    answers: Array  # how often its images get each label
    centre: Array  # the mean of rows that had no part in its shape

    def whitened(self, rows: Array) -> Array:
        centred = rows - self.mean
        along = centred @ self.directions.T * (self.scales - self.rest)
        whitened: Array = self.rest * centred + along @ self.directions
        return whitened


class Router(NamedTuple):
    """Tells from an image's row which of a model's densities it belongs to."""

    weight: Array  # (width, densities)
    thresholds: Array  # by how much each density's score must pass each other's to win
    guards: Array  # lower ones, which nearly all of its images pass
    owners: Array  # the index of each density's head

    def gaps(self, rows: Array) -> Array:
        scores = rows @ self.weight
        gaps: Array = scores[:, :, None] - scores[:, None]
        return gaps

    def routes(self, rows: Array) -> Array:
        """The index of each row's head."""
        return np.asarray(self.owners[(self.gaps(rows) - self.thresholds).min(2).argmax(1)])

    def may_belong(self, rows: Array, head: int) -> Array:
        """Whether each row could be of that head's site, wherever it is routed."""
        passes = (self.gaps(rows) - self.guards).min(2) > 0
        return np.asarray(passes[:, self.owners == head].any(1))


class Domain(NamedTuple):
    """What is familiar at the sources, or at one site."""

    densities: list[Density]
    plain: Plain | None


class AdaptationState(NamedTuple):
    statistics: ClassStatistics | None = None  # of the sources
    hyperparameters: dict[str, Array] = {}  # of the head
    sources: list[Density] = []  # all of them together first, and then each alone
    plain: Plain | None = None

    def tensors(self) -> dict[str, Array]:
        densities = {f"source{index}": own for index, own in enumerate(self.sources)}
        rest = {"kept": self.hyperparameters, "plain": self.plain}
        return flattened({"statistics": self.statistics, **densities, **rest})


class SiteState(NamedTuple):
    densities: list[Density] = []  # the newest first, and one for each batch that had shifted
    plain: Plain | None = None
    # The rest is of a site whose head learnt from labels.
    statistics: ClassStatistics | None = None  # of those images, less the site's offset
    before_labels: tuple[Array, Array, Array] | None = None  # the head, and its temperature
    labelled: frozenset[int] = frozenset()  # their checksums, so that none is ever scored
    labelled_earlier: frozenset[int] = frozenset()  # those that `before_labels` has learnt too
    labels_checksum: int = 0  # of `labelled` with their labels, which shows if one has changed

    @property
    def learnt(self) -> frozenset[int]:
        return self.labelled | self.labelled_earlier

    def tensors(self) -> dict[str, Array]:
        checksums = {
            "latest": self.labelled,
            "earlier": self.labelled_earlier,
            "together": {self.labels_checksum} - {0},
        }
        return flattened(
            {
                "is": {"adapted": np.ones(())},
                **{f"density{index}": own for index, own in enumerate(self.densities)},
                "plain": self.plain,
                "statistics": self.statistics,
                "before_labels": dict(zip(_HEAD, self.before_labels or (), strict=False)),
                "labelled": {name: np.array(sorted(own)) for name, own in checksums.items() if own},
            }
        )


def flattened(parts: Mapping[str, Any]) -> dict[str, Array]:
    """Each part is a dict or a named tuple of arrays, or None."""
    tables = {k: own if isinstance(own, dict) else own._asdict() for k, own in parts.items() if own}
    return {f"{part}.{name}": one for part, own in tables.items() for name, one in own.items()}


def short_checksum(digest: str) -> int:
    """Enough of a file's checksum to know it again."""
    return int(digest[:_CHECKSUM_DIGITS], 16)


def checksum_of_labels(labels: Mapping[str, str]) -> int:
    text = repr(sorted(labels.items())).encode()
    return short_checksum(hashlib.sha256(text).hexdigest()) if labels else 0


class StateReader(NamedTuple):
    """Raises ValueError, KeyError or TypeError where the tensors do not fit the model."""

    tensors: Mapping[str, Array]
    width: int
    classes: int

    def part(self, name: str, kind: type = np.float32) -> dict[str, Array]:
        start, every = f"{name}.", self.tensors.items()
        return {k[len(start) :]: own.astype(kind) for k, own in every if k.startswith(start)}

    def state(self) -> AdaptationState:
        settings, table = self.part("kept"), (self.classes, self.width)
        _check(settings.values(), [table if name == "prompts" else () for name in settings])
        if settings.get("shrinkage", 1) <= 0:
            raise ValueError("its shrinkage is not positive")
        domain = self._densities("source"), self._plain("plain")
        return AdaptationState(self._statistics("statistics"), settings, *domain)

    def site(self, name: str) -> SiteState | None:
        """None for the sources' own head."""
        if not self.part(f"{name}.is"):
            return None
        before, checksums = None, self.part(f"{name}.labelled", np.int64)
        if head := self.part(f"{name}.before_labels"):
            before = *self.head(f"{name}.before_labels"), head["temperature"].clip(1e-6, 1e6)
            _check(before[2:], [()])
        latest, earlier, together = (
            frozenset(checksums[key].ravel().tolist() if key in checksums else ())
            for key in ("latest", "earlier", "together")
        )
        domain = self._densities(f"{name}.density"), self._plain(f"{name}.plain")
        statistics = self._statistics(f"{name}.statistics")
        return SiteState(*domain, statistics, before, latest, earlier, max(together, default=0))

    def head(self, name: str) -> Linear:
        own = self.part(name)
        _check(head := Linear(own["weight"], own["bias"]), [(self.width, len(head.bias)), (None,)])
        if len(head.bias) < self.classes:
            raise ValueError("one of its heads lacks a class")
        return head

    def router(self, heads: int) -> Router | None:
        if not (own := self.part("router")):
            return None
        count = len((found := Router(**own)).owners)
        _check(found, [(self.width, count), (count, count), (count, count), (count,)])
        if not {*found.owners.tolist()} <= {*range(heads)} or not count:
            raise ValueError("its router names a head that it lacks")
        return found._replace(owners=found.owners.astype(int))

    def _plain(self, name: str) -> Plain | None:
        return Plain(**own).check(self.width) if (own := self.part(name)) else None

    def _statistics(self, name: str) -> ClassStatistics | None:
        if not (own := self.part(name)):
            return None
        shapes = [(self.classes,), (self.classes, self.width), (None, self.width)]
        _check(found := ClassStatistics(**own), shapes)
        found = found._replace(counts=found.counts.astype(int))
        if found.counts.min() < 0 or not found.counts.any() or len(found.spread) > self.width:
            raise ValueError("its statistics are of no images")
        return found

    def _densities(self, name: str) -> list[Density]:
        parts = (self.part(f"{name}{index}") for index in range(_MOST_DENSITIES))
        densities, row = [Density(**own) for own in parts if own], (self.width,)
        for own in densities:
            rank = len(own.scales)
            _check(own, [row, (rank, *row), (rank,), (), (), row, (4,), (None,), row])
            if min(own.rest.item(), own.limit.item(), own.moments[0], *own.scales) <= 0:
                raise ValueError("one of its domains has no size")
        return densities


def _check(arrays: Iterable[Array], shapes: Iterable[tuple[int | None, ...]]) -> None:
    for array, shape in zip(arrays, shapes, strict=True):
        sides = zip(array.shape, shape, strict=True)
        is_other_shape = any(wanted not in (None, side) for side, wanted in sides)
        if is_other_shape or (np.abs(array) > _LARGEST).any():
            raise ValueError("its statistics do not fit its head")
