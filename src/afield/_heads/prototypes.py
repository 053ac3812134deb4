"""A head that calls unknown the target images that are far from every class's mean."""

from collections.abc import Callable

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import normalize

from afield._console import counted
from afield._heads.base import Arrays, Head
from afield._heads.discriminant import fit_gaussians
from afield._heads.neighbours import Neighbours
from afield._heads.place import locate
from afield._model.statistics import group_means
from afield._section import Section

UNKNOWN_PARTS = 32
_CLUSTERING_ROUNDS, _MOST_MEASURED = 10, 4096
_FEWEST_A_CLASS = 3  # target rows, below which they cannot show where a class lies
_ENOUGH_A_CLASS = 10  # a smaller target counts for less, or a few images would set the means
_ANCHOR = 0.5  # the weight of all source rows in the means, against all target rows
_STRANGERS = 0.9  # the share of a class that no source has, which should lie below the bar
_LOWEST_BAR = 0.3  # among few classes, the others lie opposite and would set no bar at all
Smooth = Callable[[Tensor], Tensor]


class PrototypesConfig(Section):
    shrinkage: float = Field(2.0, gt=0)
    neighbours: int = Field(10, ge=0, le=1000)
    rounds: int = Field(3, ge=1, le=100)
    nearness: float = Field(0.6, gt=0)  # a row this near its class is never unknown


def fit_prototypes(arrays: Arrays, config: PrototypesConfig) -> Head:
    source, labels, target = arrays.source, arrays.labels, arrays.target
    classes, groups = len(arrays.classes), len(arrays.classes) + arrays.spare_outputs
    # Smoothing over more neighbours than a class has would erase the class.
    smooth = Neighbours(target, min(config.neighbours, len(target) // classes // 3)).smooth
    nearness, bar = _nearness_by_source(arrays)
    if narrow := _is_narrow(arrays, nearness, bar, config.shrinkage):
        best, guess = smooth(nearness).max(1)
        unknown = best < min(bar, config.nearness)
    else:
        best, guess = _nearness_by_target(arrays, smooth).max(1)
        unknown = lower_part(best) & (best < config.nearness)
    if unknown.any():
        guess[unknown] = classes + cluster(normalize(target[unknown]), arrays.spare_outputs)

    rows = torch.cat([source, target])
    weights = torch.ones(len(rows))
    weights[: len(source)] = _ANCHOR * max(len(target), _ENOUGH_A_CLASS * classes) / len(source)
    for _ in counted("Adapting", range(config.rounds)):
        head = _solved(rows, torch.cat([labels, guess]), weights, groups, config.shrinkage)
        guess = smooth(head.logits(target)).argmax(1)
    share = float((head.logits(target).argmax(1) >= classes).float().mean())
    how = (
        "The target holds few images or few classes, so nearness was judged as in the sources"
        if narrow
        else "Each class's mean was moved to the target images nearest it"
    )
    note = f"{how}. The head calls {share:.0%} of the target unknown, as far from every class."
    return head.scaled_to(rows)._replace(notes=[note])


def _solved(rows: Tensor, members: Tensor, weights: Tensor, groups: int, shrinkage: float) -> Head:
    gaussians = fit_gaussians(rows, members, groups)
    means = group_means((rows - gaussians.centre) * weights[:, None], members, groups)
    means /= group_means(weights[:, None], members, groups).clamp(min=1e-12)
    head = gaussians._replace(means=means).head(shrinkage)
    lowest = min(float(head.logits(part).min()) for part in rows.split(_MOST_MEASURED))
    return head._replace(bias=torch.where(gaussians.counts > 0, head.bias, lowest))


def _is_narrow(arrays: Arrays, nearness: Tensor, bar: float, shrinkage: float) -> bool:
    """Whether the target cannot show where each class lies. Its own mean is then no centre."""
    classes = len(arrays.classes)
    if len(arrays.target) < _FEWEST_A_CLASS * classes:
        return True
    best, guess = nearness.max(1)
    counts = guess[best >= bar].bincount(minlength=classes).float()
    present = counts.sum().square() / counts.square().sum().clamp(min=1)
    gaussians = fit_gaussians(arrays.source, arrays.labels, classes)
    # Far from the sources, few classes are answered whatever the target holds.
    near = locate(gaussians, gaussians.head(shrinkage), gaussians.counts, arrays.target).trust > 0.5
    return near and bool(present < (1 + classes) / 2)


def _nearness_by_target(arrays: Arrays, smooth: Smooth) -> Tensor:
    """The few rows nearest a class show where it lies in the target, and how near is near."""
    centre, classes = arrays.target.mean(0), len(arrays.classes)
    rows = normalize(arrays.target - centre)
    means = normalize(group_means(normalize(arrays.source - centre), arrays.labels, classes))
    few = max(len(rows) // classes // 6, 1)
    nearest = smooth(rows @ means.T).topk(few, 0).indices
    similarity = smooth(rows @ normalize(means + normalize(rows[nearest].mean(0))).T)
    return similarity / similarity.topk(few, 0).values.mean(0).clamp(min=1e-3)


def _nearness_by_source(arrays: Arrays) -> tuple[Tensor, float]:
    """1 is as near as the class's own source rows lie on average.

    Also the bar for being known. A source row stands for a stranger once its own class is hidden.
    """
    centre, every = arrays.source.mean(0), -(-len(arrays.source) // _MOST_MEASURED)
    source = normalize(arrays.source - centre)
    means = group_means(source, arrays.labels, len(arrays.classes))
    scaled = means.T / means.square().sum(1).clamp(min=1e-6)
    others = (source[::every] @ scaled).scatter(1, arrays.labels[::every, None], -torch.inf)
    bar = max(float(others.amax(1).quantile(_STRANGERS)), _LOWEST_BAR)
    return normalize(arrays.target - centre) @ scaled, bar


def lower_part(values: Tensor) -> Tensor:
    """Splits values in the two parts that leave the least variance within (Otsu, 1979)."""
    ordered = values.sort().values
    below = torch.arange(1, len(values))
    above, sums = len(values) - below, ordered.cumsum(0)
    between = below * above * (sums[:-1] / below - (sums[-1] - sums[:-1]) / above).square()
    return values < ordered[between.argmax() + 1 if len(between) else 0]


def cluster(rows: Tensor, most: int) -> Tensor:
    """k-means on the sphere, from evenly spaced rows."""
    centres = rows[:: -(-len(rows) // most)]
    for _ in range(_CLUSTERING_ROUNDS):
        members = (rows @ centres.T).argmax(1)
        centres = normalize(group_means(rows, members, len(centres)))
    return members
