"""How far the target lies from the sources, and which classes it holds.

The target's mean differs from the sources' for two reasons: the domain is another, and so are the
class proportions. The part of that difference which no mix of classes can make is surely the
domain's. Where it is short beside the distances between classes, and the predictions are clear,
the sources' head still works and shows the proportions. Where it is long, the predictions
collapse onto one class.
"""

from typing import NamedTuple

import numpy as np

from afield._arrays import Array, group_means, margins
from afield._heads.gaussians import Gaussians, solve_with_ridge
from afield._linear import Linear

# Predictions are trusted up to this distance times the root of their clarity. A collapse makes
# them clear too, so clarity counts only so far.
_REACH, _MOST_CLARITY, _STEEPNESS = 1.3, 4.0, 20
_RIDGE = 0.1  # of a mean row's variance


class Shift(NamedTuple):
    distance: float  # of the target, over that of a typical class from the sources' centre
    trust: float  # in the predictions of the sources' head, from 0 to 1
    priors: Array  # the target's class proportions
    centre: Array  # where the sources' centre lies in the target
    predicted: Array  # the proportions that the sources' head gives


def estimate_shift(source: Gaussians, head: Linear, counts: Array, target: Array) -> Shift:
    """`counts` are the source's images of each class."""
    source_priors = (counts / counts.sum()).astype(np.float32)
    means, difference = source.means, target.mean(0) - source.centre
    spread = float(source_priors @ np.square(means).sum(1))
    # The mean of a few images is off by this much even with no shift.
    sampling = float(target.var(0, ddof=1).sum()) / len(target)
    offset = max(float(np.square(_beside_the_classes(difference, means)).sum()) - sampling, 0)
    distance = min((offset / max(spread, 1e-12)) ** 0.5, 1000)
    logits = head.logits(target)
    reach = _REACH * min(max(_clarity(logits), 0.5), _MOST_CLARITY) ** 0.5
    trust = 1 / (1 + (distance / reach) ** _STEEPNESS)
    predicted = np.bincount(logits.argmax(1), minlength=len(means)).astype(np.float32)
    predicted = (predicted + source_priors) / (len(target) + 1)
    priors = source_priors + trust * (predicted - source_priors)
    moved = difference - (priors - source_priors) @ means
    # The class means are of a few images too. What chance could have made is not taken out.
    sampling += source.variance * float((np.square(priors) / counts).sum())
    real = max(1 - sampling / max(float(np.square(moved).sum()), 1e-12), 0)
    return Shift(distance, trust, priors, source.centre + real * moved, predicted)


def _clarity(logits: Array) -> float:
    """The usual margin, over the noise among rows that get the same prediction."""
    predictions, centred = logits.argmax(1), logits - logits.mean(1, keepdims=True)
    centred -= group_means(centred, predictions, logits.shape[1])[predictions]
    return float(np.median(margins(logits))) / max(float(centred.std(ddof=1)), 1e-12)


def _beside_the_classes(difference: Array, means: Array) -> Array:
    """Less its part along the main directions of the class means."""
    _, lengths, directions = np.linalg.svd(means, full_matrices=False)
    # As many classes as features span everything, and would leave nothing to measure.
    kept = min(int((lengths > 1e-4 * lengths[0]).sum()), len(difference) // 2)
    beside: Array = difference - directions[:kept] @ difference @ directions[:kept]
    return beside


class Moments(NamedTuple):
    mean: Array
    covariance: Array

    @classmethod
    def of(cls, rows: Array) -> "Moments":
        centred = rows - rows.mean(0)
        return cls(rows.mean(0), centred.T @ centred / len(rows))


def for_both_domains(head: Linear, offset: Array, source: Moments, target: Moments) -> Linear:
    """From a head for the target, one that takes the offset out only as far as a row has it.

    How far is a least-squares guess at the row's domain, so the head stays linear.
    """
    difference, within = target.mean - source.mean, (source.covariance + target.covariance) / 2
    ridge = max(_RIDGE * float(within.diagonal().mean()), 1e-6)
    total = within + np.outer(difference, difference) / 4
    to_domain, moved = solve_with_ridge(total, ridge, difference / 4), offset @ head.weight
    return Linear(
        head.weight - np.outer(to_domain, moved), head.bias + target.mean @ to_domain * moved
    )
