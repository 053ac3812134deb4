"""Where the target lies, and which classes it holds.

The target's mean differs from the sources' for two reasons: the place is another, and so are the
class shares. The part of that difference which no mix of classes can make is surely the place's.
Where it is short beside the distances between classes, and the answers are clear, the sources' head
still works and shows the shares. Where it is long, one class captures the answers.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from afield._heads.base import Head
from afield._heads.discriminant import Gaussians
from afield._model.statistics import group_means

# The answers are trusted up to this distance times the root of their clarity. Capture makes them
# clear too, so clarity counts only so far.
_REACH, _MOST_CLARITY, _STEEPNESS = 1.3, 4.0, 20
_RIDGE = 0.1  # of a mean row's variance


class Place(NamedTuple):
    distance: float  # of the place, over that of a typical class from the sources' centre
    trust: float  # in the answers of the sources' head, from 0 to 1
    shares: Tensor
    centre: Tensor  # where the sources' centre lies in the target


def locate(gaussians: Gaussians, head: Head, source_counts: Tensor, target: Tensor) -> Place:
    source_shares = source_counts / source_counts.sum()
    means, difference = gaussians.means, target.mean(0) - gaussians.centre
    spread = float(source_shares @ means.square().sum(1))
    # A few images have a mean that is off by this much even at home.
    sampling = float(target.var(0).sum()) / len(target)
    offset = max(float(_beside_the_classes(difference, means).square().sum()) - sampling, 0)
    distance = min((offset / max(spread, 1e-12)) ** 0.5, 1000)
    logits = head.logits(target)
    reach = _REACH * min(max(_clarity(logits), 0.5), _MOST_CLARITY) ** 0.5
    trust = 1 / (1 + (distance / reach) ** _STEEPNESS)
    counts = logits.argmax(1).bincount(minlength=len(means))
    answered = (counts + source_shares) / (len(target) + 1)
    shares = source_shares.lerp(answered, trust)
    moved = difference - (shares - source_shares) @ means
    # The class means are of a few images too. What chance could have made is not taken out.
    sampling += gaussians.variance * float((shares.square() / source_counts).sum())
    real = max(1 - sampling / max(float(moved.square().sum()), 1e-12), 0)
    return Place(distance, trust, shares, gaussians.centre + real * moved)


def _clarity(logits: Tensor) -> float:
    """The usual lead of the best class, over the noise among rows that get the same answer."""
    best, centred = logits.topk(2), logits - logits.mean(1, keepdim=True)
    answers = best.indices[:, 0]
    centred -= group_means(centred, answers, logits.shape[1])[answers]
    lead = (best.values[:, 0] - best.values[:, 1]).median()
    return float(lead / centred.std().clamp(min=1e-12))


def _beside_the_classes(difference: Tensor, means: Tensor) -> Tensor:
    """Less its part along the main directions of the class means."""
    _, lengths, directions = torch.linalg.svd(means, full_matrices=False)
    # As many classes as features span everything, and would leave nothing to measure.
    kept = min(int((lengths > 1e-4 * lengths[0]).sum()), len(difference) // 2)
    along: Tensor = directions[:kept] @ difference @ directions[:kept]
    return difference - along


def at_both_places(head: Head, offset: Tensor, source: Tensor, target: Tensor) -> Head:
    """From a head for the target, one that takes the offset out only as far as a row has it.

    How far is a least-squares guess at the row's domain, so the head stays linear.
    """
    difference = target.mean(0) - source.mean(0)
    within = torch.atleast_2d(source.T.cov(correction=0) + target.T.cov(correction=0)) / 2
    ridge = (_RIDGE * within.diagonal().mean()).clamp(min=1e-6) * torch.eye(len(offset))
    total = within + ridge + torch.outer(difference, difference) / 4
    to_domain, moved = torch.linalg.solve(total, difference / 4), offset @ head.weight
    return head._replace(
        weight=head.weight - torch.outer(to_domain, moved),
        bias=head.bias + target.mean(0) @ to_domain * moved,
    )
