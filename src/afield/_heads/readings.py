"""Whether a target's offset is its domain's, or comes from other class proportions.

Predictions that pile up on one class can mean either, and taking one for the other costs up to 40
points. Five signs bear on it, of which the first three do not depend on the offset at all:

- Several classes spread the rows along the directions that part the classes. One class does not.
- Clear clusters, one for each class and about as large as in the sources, are the classes.
- One large class leaves a tail of the others behind it.
- The more the predictions pile up, the likelier it is that the class really is common.
- The further the target lies from the sources, the less that pile says.

benchmarks/skew.py chooses their weights with each task left out.
"""

from typing import Literal, NamedTuple

import numpy as np

from afield._arrays import Array, group_means, thinned, unit_rows
from afield._heads.gaussians import Gaussians
from afield._heads.shift import Shift

_OF_THE_TAIL, _OF_THE_PILE, _ENOUGH = 1.0, 2.0, 0.5
_SEVERAL = 1.5  # a wider spread shows several classes no better, and says nothing of their shares
_OF_CLUSTERS, _BY_CHANCE, _EVEN = 2.0, 0.5, 0.8
_CLEAR_TAIL, _LARGE_CLASS = -0.3, 0.9
# Classes lie closer together in a new domain, so other proportions move its mean only so much.
_CONTRACTION = 0.4
_MOST_ROWS = 1000

Kind = Literal["shift", "proportions", "large class", "undecided"]


class Evidence(NamedTuple):
    spread: float  # the log of the rows' share of variance along the classes, over one class's
    clusters: float  # the log of how much better they part into the classes than one cloud would
    tail: float  # their skewness towards the class that most are given
    pile: float  # that class's share of the predictions, less its share of the sources
    distance: float
    largest: int  # that class

    @property
    def for_a_shift(self) -> float:
        """Above 0, the target holds several classes, and its offset is the domain's."""
        signs = min(self.spread, _SEVERAL) + max(self.clusters - _BY_CHANCE, 0) * _OF_CLUSTERS
        signs += _OF_THE_TAIL * self.tail - _OF_THE_PILE * self.pile
        return float(signs + np.log(max(self.distance + 0.1, 1)) - _ENOUGH)


def weigh(
    source: Gaussians, shrinkage: float, priors: Array, target: Array, shift: Shift
) -> Evidence:
    """`priors` are the sources'."""
    variances, axes = np.linalg.eigh(source.covariance)
    variances = variances.clip(min=0)
    whiten = (axes / np.sqrt(variances + shrinkage)).astype(np.float32)
    means, rows = (source.means - source.means.mean(0)) @ whiten, (target - target.mean(0)) @ whiten
    between = np.linalg.svd(means, full_matrices=False)[2][: min(len(means) - 1, len(axes) // 2)]

    def odds(along: float, total: float) -> float:
        return float(np.log(max(along, 1e-12) / max(total - along, 1e-12)))

    within = variances / (variances + shrinkage)
    spread = odds(np.square(rows @ between.T).sum(), np.square(rows).sum())
    spread -= odds((np.square(between) @ within).sum(), within.sum())
    largest = int(shift.predicted.argmax())
    towards = (rows @ unit_rows(means)[largest]).astype(float)
    tail = np.arcsinh(np.mean(towards**3) / max(towards.std() ** 3, 1e-24))
    pile = shift.predicted[largest] - priors[largest]
    clusters = _clusters(rows @ between.T, unit_rows(means) @ between.T, priors)
    return Evidence(spread, clusters, float(tail), float(pile), shift.distance, largest)


def _clusters(rows: Array, classes: Array, priors: Array) -> float:
    """Against Gaussian rows of the same covariance. 0 unless the parts are of the usual sizes."""

    def parted(own: Array) -> tuple[float, Array]:
        members = (own @ classes.T).argmax(1)
        within = np.square(own - group_means(own, members, len(classes))[members]).sum()
        odds = (np.square(own).sum() - within + 1e-12) / (within + 1e-12)
        return float(np.log(max(odds, 1e-6))), np.bincount(members, minlength=len(classes)) / len(
            own
        )

    rows = thinned(rows, _MOST_ROWS)
    cloud = np.random.default_rng(0).standard_normal((_MOST_ROWS, len(rows)), np.float32) @ rows
    (ours, shares), (usual, _) = parted(rows), parted(cloud)
    return ours - usual if rows.size and np.minimum(shares, priors).sum() >= _EVEN else 0.0


def read(evidence: Evidence, shift: Shift) -> Kind:
    if evidence.for_a_shift > 0:
        return "shift"
    if shift.trust > 0.5:
        return "proportions"
    return "large class" if evidence.tail < _CLEAR_TAIL else "undecided"


def as_a_shift(shift: Shift, priors: Array, target: Array) -> Shift:
    """The classes are mixed: much as in the sources, a little more evenly, and as predicted."""
    mixed = (3 * priors + 1 / len(priors) + 2 * shift.trust * shift.predicted) / (
        4 + 2 * shift.trust
    )
    centre = target.mean(0)
    return shift._replace(distance=max(shift.distance, 1), priors=mixed.astype("f"), centre=centre)


def with_proportions(
    shift: Shift, source: Gaussians, priors: Array, given: Array, target: Array
) -> Shift:
    move = (given - priors) @ source.means
    # Fog, say, draws the classes far closer still, which the target's own spread then shows.
    within = move @ source.covariance @ move * source.variance / len(move)
    usual = within + given @ np.square((source.means - given @ source.means) @ move)
    contraction = min(_CONTRACTION, np.sqrt((target @ move).var() / max(usual, 1e-12)))
    centre = target.mean(0) - contraction * move
    return shift._replace(
        distance=max(shift.distance, 1),
        trust=0,
        priors=given.astype("f"),
        centre=centre.astype("f"),
    )


def with_a_large_class(priors: Array, largest: int) -> Array:
    others = np.where(np.arange(len(priors)) == largest, 0, priors)
    return np.where(others > 0, others * (1 - _LARGE_CLASS) / others.sum(), _LARGE_CLASS)
