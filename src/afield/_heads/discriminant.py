"""Linear discriminant analysis: one Gaussian a class, all with one covariance."""

from typing import NamedTuple

import torch
from torch import Tensor

from afield._heads.base import Head
from afield._model.statistics import group_means, scatter


class Gaussians(NamedTuple):
    centre: Tensor
    means: Tensor  # less the centre, and zero for a class with no rows
    covariance: Tensor  # within the classes, scaled to a mean variance of 1
    counts: Tensor
    variance: float  # of a row about its class's mean, summed over the features

    def directions(self, shrinkage: float) -> Tensor:
        """A column for each class, under the covariance plus that much of a sphere."""
        shrunk = self.covariance + shrinkage * torch.eye(len(self.centre))
        return torch.linalg.solve(shrunk, self.means.T)  # type: ignore[no-any-return]

    def head(self, shrinkage: float) -> Head:
        """Takes the classes to be equally likely."""
        weight = self.directions(shrinkage)
        return Head(weight, -(self.means.T * weight).sum(0) / 2 - self.centre @ weight)


def fit_gaussians(rows: Tensor, labels: Tensor, classes: int) -> Gaussians:
    centre, means = rows.mean(0), group_means(rows, labels, classes)
    counts = labels.bincount(minlength=classes)
    within = scatter(rows, labels, means)
    variance = float(within.trace()) / max(len(rows) - int(counts.count_nonzero()), 1)
    means = (means - centre) * (counts > 0)[:, None]
    return Gaussians(centre, means, unit_variance(within), counts, variance)


def unit_variance(scatter: Tensor) -> Tensor:
    return scatter / scatter.diagonal().mean().clamp(min=1e-12)
