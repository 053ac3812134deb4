"""Fitting where one domain's images lie among the features."""

import numpy as np
from scipy import special

from afield._arrays import Array
from afield._evaluation.drift import reference_of
from afield._store.state import Density

FEWEST_ROWS = 10
OUTLIERS = 0.01  # the share of a domain's own images that may lie beyond its limit
_MOST_DIRECTIONS, _ROWS_A_DIRECTION = 64, 4


def fit_density(rows: Array, answers: Array, held: Array | None = None) -> Density | None:
    """Half the rows give the shape. New images lie further out, and the other half shows how far.

    The rows come in a random order. `answers` is how often they get each label. `held` rows take
    the place of the other half, if there are enough.
    """
    if len(rows) < FEWEST_ROWS or (rows[::2] == rows[0]).all() or not np.isfinite(rows).all():
        return None
    if held is None or len(held) < FEWEST_ROWS:
        rows, held = rows[::2], rows[1::2]
    mean, width = rows.mean(0), rows.shape[1]
    _, lengths, directions = np.linalg.svd(rows - mean, full_matrices=False)
    variances = np.square(lengths) / len(rows)
    rank = min(_MOST_DIRECTIONS, len(rows) // _ROWS_A_DIRECTION, width // 2)
    rest = max(variances[rank:].sum() / (width - rank), 1e-4 * variances.sum() / width)
    scales, unset = (variances[:rank] + rest) ** -0.5, np.empty(0)
    shape = Density(
        mean, directions[:rank], scales, rest**-0.5, unset, unset, unset, answers, held.mean(0)
    )
    new = shape.whitened(held)
    return shape._replace(limit=_limit(np.linalg.norm(new, axis=1)), **reference_of(new))


def _limit(distances: Array) -> Array:
    """A few rows have not shown their tail, so it is at least a Gaussian's prediction limit."""
    count = len(distances)
    deviations = float(special.stdtrit(count - 1, 1 - OUTLIERS)) * (1 + 1 / count) ** 0.5
    gaussian = distances.mean() + deviations * distances.std(ddof=1)
    return np.asarray(max(np.quantile(distances, 1 - OUTLIERS), gaussian), np.float32)
