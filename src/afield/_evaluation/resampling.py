"""How far chance moves a score of some images, whose groups stand or fall together."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from scipy import special

from afield._arrays import Array

_MOST_PARTS, _NO_LIMIT = 100, 1e9


def _half_width(score: Callable[[Array], float], groups: Sequence[str]) -> float:
    """Of a 95% interval, by the jackknife. `score` takes the rows to count."""
    parts = np.unique(groups, return_inverse=True)[1] % _MOST_PARTS
    if (count := int(parts.max(initial=0)) + 1) < 2:
        return math.inf
    without = np.array([score(np.flatnonzero(parts != part)) for part in range(count)])
    return float(special.stdtrit(count - 1, 0.975) * np.sqrt((count - 1) * without.var()))


def interval(
    score: Callable[[Array], float], groups: Array, is_share: bool, worth: float = 1
) -> tuple[float, float, float]:
    """A score, or a difference of two, with the ends of its 95% interval. An image counts `worth`.

    A few groups that all agree do not show that the next will. So for a share one more is counted,
    which could go either way. With no groups, that is the rule of Agresti and Min (2005).
    """
    value, sizes = score(np.arange(len(groups))), np.unique(groups, return_counts=True)[1]
    half, most = _half_width(score, groups.tolist()), 1.0 if is_share else _NO_LIMIT
    if is_share:
        usual = float(np.square(sizes).sum()) / len(groups) ** 2
        half = math.hypot(half, special.stdtrit(max(len(sizes) - 1, 1), 0.975) * usual)
    half /= math.sqrt(worth)
    return value, max(value - half, -most), min(value + half, most)
