"""Moving the classes to where the target's rows lie, by the head's own answers."""

from typing import NamedTuple

from torch import Tensor

from afield._console import counted
from afield._heads.base import Head
from afield._heads.discriminant import Gaussians, unit_variance
from afield._heads.neighbours import Neighbours
from afield._heads.place import Place

# Each is for a target far from the sources, and then for one near them.
_SHARPNESS = (3.0, 5.0)  # the deviation of the logits that label the rows
_PULL = (4.0, 2.0)  # towards the expected shares, which keeps one class from capturing the target
_LEAST_LEAD = 4.0  # of a usual row's best logit over its second, near the sources
_ANCHOR = 0.5  # the weight of all source rows in the means, against all target rows
_FEWEST_A_CLASS = 10  # a smaller target counts for less, or a few images would set the means
_ROWS_FOR_A_COVARIANCE = 200  # fewer count for less in it
_SAFE_AGREEMENT, _PULL_STEPS = 0.75, 30


class Adapted(NamedTuple):
    head: Head
    smoothed: bool  # whether neighbours were safe to use


def self_label(
    source: Gaussians,
    source_shares: Tensor,
    target: Tensor,
    place: Place,
    *,
    shrinkage: float,
    rounds: int,
    neighbours: int,
) -> Adapted:
    # In a new place the classes draw in towards the rows' mean, so angles are taken about that.
    # At home it may sit on one large class, and the middle of the classes is the better origin.
    middle = source.means.mean(0) * max(1 - place.distance, 0)
    source, origin = source._replace(means=source.means - middle), place.centre + middle
    rows = target - origin
    sharpness, pull = (far + place.trust * (near - far) for far, near in (_SHARPNESS, _PULL))

    def chances(logits: Tensor) -> Tensor:
        return (logits + share_bias(logits, place.shares, pull)).softmax(1)

    def weight_of(gaussians: Gaussians) -> Tensor:
        weight = _weight(gaussians, shrinkage, rows)
        # Classes that differ in small print would blur into each other, and then merge.
        best = (rows @ weight).topk(2).values
        lead = float((best[:, 0] - best[:, 1]).median().clamp(min=1e-3))
        return max(sharpness, place.trust * _LEAST_LEAD / lead) * weight

    weight = weight_of(source)
    near = _safe_neighbours(target, chances(rows @ weight).argmax(1), place.shares, neighbours)
    anchors = _ANCHOR * max(len(rows), _FEWEST_A_CLASS * len(source_shares)) * source_shares
    own_share, products = min(len(rows) / _ROWS_FOR_A_COVARIANCE, 1) / 2, rows.T @ rows
    for _ in counted("Adapting", range(rounds)):
        members = chances(near.smooth(rows @ weight) if near else rows @ weight)
        sums, counts = members.T @ rows, members.sum(0)
        # What varies within the target's classes is no sign of a class there either.
        within = unit_variance(products - sums.T @ (sums / counts.clamp(min=1e-6)[:, None]))
        moved = source._replace(
            means=(sums + anchors[:, None] * source.means) / (counts + anchors)[:, None],
            covariance=source.covariance.lerp(within, own_share),
        )
        weight = weight_of(moved)
    bias = share_bias(rows @ weight, place.shares, pull)
    return Adapted(Head(weight, bias - origin @ weight), near is not None)


def share_bias(logits: Tensor, expected: Tensor, pull: float) -> Tensor:
    """The bias log p + pull · log(expected / p), where p are the shares that it then gives.

    A pull of 1 is the expected shares as a prior. An endless one would force them on the answers.
    """
    odds, bias = logits.softmax(1), expected.log()
    for _ in range(_PULL_STEPS):
        factors = bias.softmax(0)
        counts = factors * ((odds @ factors).clamp(min=1e-20).reciprocal() @ odds)
        found = ((counts + expected) / (len(odds) + 1)).log()
        bias = bias.lerp(found + pull * (expected.log() - found), 1 / pull)
    return bias


def _weight(gaussians: Gaussians, shrinkage: float, rows: Tensor) -> Tensor:
    """Scores by angle, since classes lie closer together in a new place than they did at home."""
    weight = gaussians.directions(shrinkage)
    weight = weight / (gaussians.means.T * weight).sum(0).clamp(min=1e-12).sqrt()
    deviation = (rows @ weight).var(1, correction=0).mean().sqrt()
    return weight / deviation.clamp(min=1e-6)


def _safe_neighbours(rows: Tensor, answers: Tensor, shares: Tensor, most: int) -> Neighbours | None:
    """Only where they mostly get one answer. Elsewhere they share a slide, say, and no class."""
    # Smoothing over more neighbours than a class has would erase the class.
    if not (count := min(most, int(len(rows) * shares.square().sum() / 3))):
        return None
    near = Neighbours(rows, count)
    return near if near.agreement(answers) >= _SAFE_AGREEMENT else None
