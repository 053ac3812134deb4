"""What a head is fitted from, and what comes of it."""

from typing import NamedTuple

from torch import Tensor

_TYPICAL_MARGIN = 5.0  # between the two best logits, so that confidence is sane uncalibrated
_MEASURED_ROWS = 2048


class Views(NamedTuple):
    """Of source images that were cropped, turned, recoloured or blurred."""

    rows: Tensor
    originals: Tensor  # the source row that each is a view of
    changes: dict[str, Tensor]  # for each kind of change, which views have it


class Arrays(NamedTuple):
    """Features, with one row an image. The target's rows have no labels, and may be none."""

    source: Tensor
    labels: Tensor
    classes: list[str]
    target: Tensor
    domains: Tensor | None = None  # of the source rows
    views: Views | None = None
    spare_outputs: int = 0  # beyond one a class, which together mean "unknown"
    groups: Tensor | None = None  # of the source rows; no group is split between folds
    names: Tensor | None = None  # a row a class, whose product with a row is how well they match
    strangers: Tensor | None = None  # the same for each spare output


class Head(NamedTuple):
    """The logits of some rows are `rows @ weight + bias`."""

    weight: Tensor
    bias: Tensor
    notes: list[str] = []  # what was done, in plain words
    target_shares: dict[str, float] | None = None  # of the classes, as estimated
    learnt_from: tuple[Tensor, Tensor] | None = None  # rows and labels, if more than the sources
    kept: dict[str, Tensor] = {}  # saved with the model, to fit the head again without the sources

    def logits(self, rows: Tensor) -> Tensor:
        return rows @ self.weight + self.bias

    def scaled_to(self, rows: Tensor) -> "Head":
        """The same answers, with logits of a usual size on these rows."""
        best = self.logits(rows[:: -(-len(rows) // _MEASURED_ROWS)]).topk(2).values
        scale = _TYPICAL_MARGIN / (best[:, 0] - best[:, 1]).mean().clamp(min=1e-3)
        return self._replace(weight=scale * self.weight, bias=scale * self.bias)
