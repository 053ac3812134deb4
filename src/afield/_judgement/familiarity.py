"""Whether an image is like those of some place that the model knows."""

from collections.abc import Sequence

import torch
from scipy import special
from torch import Tensor

from afield._judgement.drift import reference_of
from afield._model.region import Cloud, Region

FEWEST_ROWS = 10
STRAYS = 0.01  # the share of a place's own images that may lie beyond its limit
_MOST_DIRECTIONS, _ROWS_A_DIRECTION = 64, 4


def fit_region(rows: Tensor, answers: Tensor, held: Tensor | None = None) -> Region | None:
    """Half the rows give the shape. New images lie further out, and the other half shows how far.

    The rows come in a random order. `answers` is how often they get each label. `held` rows take
    the place of the other half, if there are enough.
    """
    if len(rows) < FEWEST_ROWS or not (rows[::2] != rows[0]).any() or not rows.isfinite().all():
        return None
    if held is None or len(held) < FEWEST_ROWS:
        rows, held = rows[::2], rows[1::2]
    new = (cloud := _cloud(rows)).whitened(held)
    return Region(*cloud, _limit(new.norm(dim=1)), *reference_of(new), answers)


def familiarity(regions: Sequence[Region], rows: Tensor) -> Tensor:
    """Below 1, a row lies beyond the limit of every region."""
    return torch.stack([r.limit / r.cloud.distance(rows).clamp(min=1e-6) for r in regions]).amax(0)


def _cloud(rows: Tensor) -> Cloud:
    mean, width = rows.mean(0), rows.shape[1]
    _, lengths, directions = torch.linalg.svd(rows - mean, full_matrices=False)
    variances = lengths.square() / len(rows)
    rank = min(_MOST_DIRECTIONS, len(rows) // _ROWS_A_DIRECTION, width // 2)
    rest = (variances[rank:].sum() / (width - rank)).clamp(min=1e-4 * variances.sum() / width)
    return Cloud(mean, directions[:rank].clone(), (variances[:rank] + rest).rsqrt(), rest.rsqrt())


def _limit(distances: Tensor) -> Tensor:
    """A few rows have not shown their tail, so it is at least a Gaussian's prediction limit."""
    count = len(distances)
    deviations = float(special.stdtrit(count - 1, 1 - STRAYS)) * (1 + 1 / count) ** 0.5
    return distances.quantile(1 - STRAYS).maximum(distances.mean() + deviations * distances.std())
