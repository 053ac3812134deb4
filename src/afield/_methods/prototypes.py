import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import normalize

from afield._methods.base import Needs
from afield._methods.solved_head import Smooth, SolvedHead, group_means

_CLUSTERING_ROUNDS = 10
_FEWEST_A_CLASS = 3  # target rows, below which they cannot show where a class lies


class Prototypes(SolvedHead):
    """With no training, call unknown the target images that are far from every class's mean."""

    class Config(SolvedHead.Config):
        shrinkage: float = Field(2.0, gt=0)
        rounds: int = Field(3, ge=1, le=100)
        nearness: float = Field(0.6, gt=0)  # a row this near its class is never unknown

    config: Config
    needs = Needs(target_afterwards=True, unknown_output=True, stands_alone=True)
    defaults = {
        **SolvedHead.defaults,
        "model": {**SolvedHead.defaults["model"], "unknown_parts": 32},
    }

    def first_groups(
        self, source: Tensor, labels: Tensor, target: Tensor, smooth: Smooth, groups: int
    ) -> Tensor:
        classes = self.setting.classes
        if len(target) < _FEWEST_A_CLASS * classes:
            best, guess = _nearness_by_source(source, labels, target, classes).max(1)
        else:
            best, guess = _nearness_by_target(source, labels, target, classes, smooth).max(1)
        if (unknown := lower_part(best) & (best < self.config.nearness)).any():
            guess[unknown] = classes + cluster(normalize(target[unknown]), groups - classes)
        return guess


def _nearness_by_target(
    source: Tensor, labels: Tensor, target: Tensor, classes: int, smooth: Smooth
) -> Tensor:
    """The few rows nearest a class show where it lies in the target, and how near is near."""
    centre = target.mean(0)
    rows = normalize(target - centre)
    means = normalize(group_means(normalize(source - centre), labels, classes))
    few = max(len(rows) // classes // 6, 1)
    nearest = smooth(rows @ means.T).topk(few, 0).indices
    similarity = smooth(rows @ normalize(means + normalize(rows[nearest].mean(0))).T)
    return similarity / similarity.topk(few, 0).values.mean(0).clamp(min=1e-3)


def _nearness_by_source(source: Tensor, labels: Tensor, target: Tensor, classes: int) -> Tensor:
    """1 is as near as the class's own source rows lie on average."""
    centre = source.mean(0)
    means = group_means(normalize(source - centre), labels, classes)
    return normalize(target - centre) @ means.T / means.square().sum(1).clamp(min=1e-6)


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
