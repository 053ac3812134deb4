"""Showing from random labels that a rate of mistakes is under a limit, whenever labelling stops.

Each label settles a bet that the rate is under the limit. If it is not, the bet is fair at best,
and a stake then grows twentyfold at most one time in twenty, however long one plays (Ville, 1939).
So a user may look after every label, and try one threshold after another. Four bets share the
stake: the boldest needs the fewest labels, and the others survive mistakes.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, sparse, special

from afield._arrays import Array

RISK = 0.05
_BOLDNESS, _STAKES = np.array([1, 0.75, 0.5, 0.25]), np.array([0.4, 0.3, 0.2, 0.1])
_MOST_TIMES = 1e6


class Bets(NamedTuple):
    """The log of each bet's growth, for each threshold."""

    growth: Array  # (thresholds, bets)

    @property
    def won(self) -> Array:
        return np.asarray(special.logsumexp(self.growth, 1, _STAKES) >= -math.log(RISK))

    def times_needed(self) -> float | None:
        """How many times these labels would win at the best threshold, if more were like them."""
        return min(filter(None, map(_times_needed, self.growth)), default=None)


def bet(counts: Array, is_mistake: Array, weights: Array, groups: Array, limit: float) -> Bets:
    """The first two have a row for each threshold and a column for each image.

    No weight is over 1. The images of a group settle one bet between them.
    """
    members = sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
    gains = members @ (counts * weights * (limit - is_mistake) / (1 - limit)).T
    gains /= (members @ counts.T.astype(float)).clip(min=1)
    growth = [np.log((1 + own * gains).clip(min=1e-300)).sum(0) for own in _BOLDNESS]
    return Bets(np.stack(growth, 1))


def fewest_labels(limit: float) -> int:
    """How many right predictions in a row show that the rate is under the limit."""
    return math.ceil(_times_needed(np.log1p(_BOLDNESS * limit / (1 - limit))) or _MOST_TIMES)


def _times_needed(growth: Array) -> float | None:
    def excess(times: float) -> float:
        return float(special.logsumexp(times * growth, b=_STAKES)) + math.log(RISK)

    return optimize.brentq(excess, 0, _MOST_TIMES) if excess(_MOST_TIMES) > 0 else None
