"""Where the images of one place lie among the features."""

from typing import NamedTuple

import torch
from torch import Tensor


class Cloud(NamedTuple):
    """A Gaussian with a few main directions, and one variance for all others."""

    mean: Tensor
    directions: Tensor  # (directions, width), orthonormal
    scales: Tensor  # one over the deviation along each
    rest: Tensor  # the same for every other direction

    def whitened(self, rows: Tensor) -> Tensor:
        centred = rows - self.mean
        along = centred @ self.directions.T
        return self.rest * centred + (along * (self.scales - self.rest)) @ self.directions

    def distance(self, rows: Tensor) -> Tensor:
        return torch.linalg.vector_norm(self.whitened(rows), dim=1)  # type: ignore[no-any-return]


class Region(NamedTuple):
    """Of a source or of the target. None of it is one image's row."""

    mean: Tensor
    directions: Tensor
    scales: Tensor
    rest: Tensor
    limit: Tensor  # the distance that nearly all of its images lie within
    bearing: Tensor  # the mean of its whitened rows at unit length, which a batch is compared with
    moments: Tensor  # how many those were, and the traces of their covariance's first three powers
    answers: Tensor  # how often its images get each label

    @property
    def cloud(self) -> Cloud:
        return Cloud(*self[:4])
