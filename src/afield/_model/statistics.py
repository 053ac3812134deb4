"""What a model keeps of its sources, so that a head can be solved again without them."""

from typing import NamedTuple

import torch
from torch import Tensor

_MOST_DIRECTIONS, _ROWS_AT_ONCE = 512, 8192


class ClassStatistics(NamedTuple):
    """Of the rows that reach the head's last layer. None of it is one image's row."""

    counts: Tensor  # (classes,)
    means: Tensor  # (classes, width); zero for a class of one image, whose mean is its row
    spread: Tensor  # (directions, width); spread.T @ spread is the covariance within classes


def class_statistics(rows: Tensor, labels: Tensor, classes: int) -> ClassStatistics:
    counts, means = labels.bincount(minlength=classes), group_means(rows, labels, classes)
    if len(rows) < rows.shape[1]:  # few, wide rows: the small problem gives the same answer
        residuals = rows - means[labels]
        spread = torch.linalg.eigh(residuals @ residuals.T).eigenvectors.T @ residuals
        spread /= len(rows) ** 0.5
    else:
        variances, directions = torch.linalg.eigh(scatter(rows, labels, means) / len(rows))
        spread = (directions * variances.clamp(min=0).sqrt()).T
    # A class of one image, however often it was saved again, has that image's row as its mean.
    differences = (rows - rows[_first_rows(labels, classes)[labels]]).abs().amax(1, keepdim=True)
    varied = group_means(differences, labels, classes) > 0
    return ClassStatistics(counts, means * varied, spread.flip(0)[:_MOST_DIRECTIONS])


def moved_back(
    sources: ClassStatistics | None, rows: Tensor, labels: Tensor
) -> ClassStatistics | None:
    """Of labelled rows from another place, less that place's offset. They keep no spread."""
    if not sources or not len(rows):
        return None
    if (known := sources.means.any(1)[labels]).any():
        rows = rows - (rows - sources.means[labels])[known].mean(0)
    found = class_statistics(rows, labels, len(sources.counts))
    return found._replace(spread=found.spread[:0])


def joined(sources: ClassStatistics | None, more: ClassStatistics | None) -> ClassStatistics | None:
    if not sources or not more:
        return sources
    ours, theirs = ((own.counts * own.means.any(1))[:, None] for own in (sources, more))
    means = (ours * sources.means + theirs * more.means) / (ours + theirs).clamp(min=1)
    return ClassStatistics(sources.counts + more.counts, means, sources.spread)


def _first_rows(labels: Tensor, classes: int) -> Tensor:
    last = torch.full((classes,), len(labels) - 1)
    return last.scatter_reduce(0, labels, torch.arange(len(labels)), "amin")


def group_means(rows: Tensor, members: Tensor, groups: int) -> Tensor:
    """Zero for an empty group."""
    sums = rows.new_zeros(groups, rows.shape[1]).index_add_(0, members, rows)
    return sums / members.bincount(minlength=groups).clamp(min=1)[:, None]


def scatter(rows: Tensor, members: Tensor, means: Tensor) -> Tensor:
    """The sum of the outer products of each row less its group's mean."""
    total = rows.new_zeros(rows.shape[1], rows.shape[1])
    for part, own in zip(rows.split(_ROWS_AT_ONCE), members.split(_ROWS_AT_ONCE), strict=True):
        residuals = part - means[own]
        total.addmm_(residuals.T, residuals)
    return total
