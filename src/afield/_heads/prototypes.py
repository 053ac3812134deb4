"""A head that calls unknown the target images that are far from every class's mean."""

from collections.abc import Callable, Mapping
from typing import Self

import numpy as np
from pydantic import Field
from scipy import special

from afield._arrays import Array, batches, group_means, scatter, thinned, top_k, unit_rows
from afield._console import counted
from afield._heads.base import Head, Source
from afield._heads.gaussians import Gaussians
from afield._heads.neighbours import Neighbours
from afield._heads.self_training import source_anchors
from afield._heads.shift import estimate_shift
from afield._linear import Linear
from afield._needs import Needs

UNKNOWN_OUTPUTS = 32
_CLUSTERING_ROUNDS, _ROWS_AT_ONCE = 10, 4096
_FEWEST_A_CLASS = 3  # target rows, below which they cannot show where a class lies
_OUTLIERS = 0.9  # the share of a class that no source has, which should lie below the bar
_LOWEST_BAR = 0.3  # among few classes, the others lie opposite and would set no bar at all
_QUANTILES = special.ndtri(np.linspace(0.01, 0.99, 50))
Smooth = Callable[[Array], Array]


class Prototypes(Head):
    class Config(Head.Config):
        shrinkage: float = Field(2.0, gt=0)
        neighbours: int = Field(10, ge=0, le=1000)
        rounds: int = Field(3, ge=1, le=100)
        nearness: float = Field(0.6, gt=0)  # a row this near its class is never unknown

    config: Config
    needs = Needs(target_afterwards=True, unknown_output=True, stands_alone=True)
    saturates = True
    model_defaults = {"unknown_parts": UNKNOWN_OUTPUTS}

    def fit(self, source: Source) -> Self:
        gaussians = Gaussians.from_rows(source.rows, source.labels, len(source.classes))
        return self.fit_gaussians(gaussians, source.classes, {})

    def fit_gaussians(
        self, gaussians: Gaussians, classes: list[str], hyperparameters: Mapping[str, Array]
    ) -> Self:
        """From what a model keeps of its sources. Only a target shows what is unknown."""
        self._source, self._classes = gaussians, classes
        if "nearness" in hyperparameters:  # they are this head's, and not another's
            own = {name: hyperparameters[name].item() for name in self.Config.model_fields}
            self.config = self.Config(**own)
        self.hyperparameters_ = {name: np.asarray(value) for name, value in self.config}
        weight, bias = gaussians.discriminant(self.config.shrinkage)
        spare = ((0, 0), (0, self.unknown_outputs))  # at the classes' mean, where none can win
        both = np.pad(np.vstack([weight, bias]), spare, "mean")
        self.linear_ = Linear(both[:-1], both[-1]).scaled_to(gaussians.centre + gaussians.means)
        return self

    def adapt(self, target: Array, priors: Array | None = None) -> Self:
        source, config, classes = self._source, self.config, len(self._classes)
        # Smoothing over more neighbours than a class has would erase the class.
        smooth = Neighbours(target, min(config.neighbours, len(target) // classes // 3)).smooth
        nearness, bar = _nearness_by_source(source, target)
        narrow = _is_narrow(source, target, nearness, bar, config.shrinkage)
        by_source = smooth(nearness)
        # A rare class does not show where it lies in the target, but the sources know it still.
        is_known = by_source.max(1) >= config.nearness
        if narrow:
            nearness, unknown = by_source, by_source.max(1) < bar
        else:
            nearness = _nearness_by_target(source, target, smooth)
            unknown = lower_part(nearness.max(1)) & (nearness.max(1) < config.nearness)
        unknown &= ~is_known
        guess = np.where(is_known, by_source.argmax(1), nearness.argmax(1))
        if unknown.any():
            guess[unknown] = classes + cluster(unit_rows(target[unknown]), self.unknown_outputs)
        for _ in counted("Adapting", range(config.rounds)):
            linear = self._solved(target, guess)
            logits = smooth(linear.logits(target))
            guess = np.where(is_known, logits[:, :classes].argmax(1), logits.argmax(1))
        self.linear_ = linear.scaled_to(target)
        predictions = linear.logits(target).argmax(1)
        how = (
            "The target holds few images or few classes, so nearness was judged as in the sources"
            if narrow
            else "Each class's mean was moved to the target images nearest it"
        )
        share = (predictions >= classes).mean()
        self.notes_ = [
            f"{how}. The head calls {share:.0%} of the target unknown, as far from every class."
        ]
        return self

    def _solved(self, target: Array, members: Array) -> Linear:
        """A discriminant of the sources' classes pooled with the target's groups."""
        source, spare = self._source, (0, self.unknown_outputs)
        rows, groups = target - source.centre, len(self._classes) + self.unknown_outputs
        ours, theirs = np.pad(source.counts, spare), np.bincount(members, minlength=groups)
        means, found = np.pad(source.means, (spare, (0, 0))), group_means(rows, members, groups)
        apart = (means - found) * np.sqrt(ours * theirs / (ours + theirs).clip(min=1))[:, None]
        within = source.within + scatter(rows, members, found) + apart.T @ apart
        anchors = np.pad(source_anchors(source.priors, len(rows)), spare)
        moved = means + (found - means) * (theirs / (theirs + anchors).clip(min=1e-12))[:, None]
        both = Gaussians.from_scatter(source.centre, source.centre + moved, within, ours + theirs)
        linear = both.discriminant(self.config.shrinkage)
        # A group with no row lies at the centre, and must win nowhere.
        lowest = min(linear.logits(target[own]).min() for own in batches(len(rows), _ROWS_AT_ONCE))
        lowest = min(lowest, linear.logits(source.centre + source.means).min())
        return linear._replace(bias=np.where(both.counts > 0, linear.bias, lowest))


def _is_narrow(
    source: Gaussians, target: Array, nearness: Array, bar: float, shrinkage: float
) -> bool:
    """Whether the target cannot show where each class lies. Its own mean is then no centre."""
    classes = len(source.counts)
    if len(target) < _FEWEST_A_CLASS * classes:
        return True
    counts = np.bincount(nearness.argmax(1)[nearness.max(1) >= bar], minlength=classes)
    present = counts.sum() ** 2 / max(np.square(counts).sum(), 1)
    # Far from the sources, few classes are predicted whatever the target holds.
    shift = estimate_shift(source, source.discriminant(shrinkage), source.counts, target)
    return shift.trust > 0.5 and bool(present < (1 + classes) / 2)


def _nearness_by_target(source: Gaussians, target: Array, smooth: Smooth) -> Array:
    """The few rows nearest a class show where it lies in the target, and how near is near."""
    centre = target.mean(0)
    rows, means = unit_rows(target - centre), unit_rows(source.centre + source.means - centre)
    few = max(len(rows) // len(means) // 6, 1)
    nearest = top_k(smooth(rows @ means.T).T, few)
    similarity = smooth(rows @ unit_rows(means + unit_rows(rows[nearest].mean(1))).T)
    near: Array = similarity / np.sort(similarity, 0)[-few:].mean(0).clip(min=1e-3)
    return near


def _nearness_by_source(source: Gaussians, target: Array) -> tuple[Array, float]:
    """1 is as near as the class's own source rows lie on average.

    Also the bar for being known. A source class stands for an outlier once it is itself hidden.
    """
    squares = np.square(source.means).sum(1).clip(min=1e-12)
    lengths = np.sqrt(squares + source.variance)  # of each class's rows, from the centre
    scaled = source.means.T * (lengths / squares)
    noise = (scaled * (source.covariance @ scaled)).sum(0) * source.variance / len(scaled)
    others = source.means @ scaled
    np.fill_diagonal(others, -np.inf)
    rivals = [(others + z * np.sqrt(noise.clip(min=0))).max(1) / lengths for z in _QUANTILES]
    bar = max(float(np.quantile(rivals, _OUTLIERS)), _LOWEST_BAR)
    return unit_rows(target - source.centre) @ scaled, bar


def lower_part(values: Array) -> Array:
    """Splits values in the two parts that leave the least variance within (Otsu, 1979)."""
    ordered, below = np.sort(values), np.arange(1, len(values))
    above, sums = len(values) - below, ordered.cumsum()
    between = below * above * np.square(sums[:-1] / below - (sums[-1] - sums[:-1]) / above)
    is_lower: Array = values < ordered[between.argmax() + 1 if len(between) else 0]
    return is_lower


def cluster(rows: Array, most: int) -> Array:
    """k-means on the sphere, from evenly spaced rows."""
    centres = thinned(rows, most)
    for _ in range(_CLUSTERING_ROUNDS):
        members: Array = (rows @ centres.T).argmax(1)
        centres = unit_rows(group_means(rows, members, len(centres)))
    return members
