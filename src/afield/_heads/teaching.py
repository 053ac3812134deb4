"""Learning from a few target labels, and finding the images whose labels would teach most.

A label says how wrong the head is at one image, and so at those that look like it. A Gaussian
process spreads those errors over the target. A linear correction to the head is then fitted to
what the process believes, so the saved model needs no row of any image.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from afield._heads.base import Head
from afield._heads.probe import logistic

_MOST_ROWS = 2000  # in the process. Later rows teach only by their own labels.
_NOISE, _PRIOR, _SHARPNESS = 0.03, 0.4, 12.0
_SHRINKAGE, _NEIGHBOURS, _SPREAD = 20.0, 5, 0.95
_DOUBT, _FIRST_DOUBT, _LABELS_TO_KNOW_DOUBT = 3.0, 0.2, 20
_PENALTY, _LABEL_WEIGHT, _ITERATIONS = 0.1, 3.0, 20


class Labels(NamedTuple):
    rows: Tensor
    classes: Tensor

    def only(self, kept: Tensor) -> "Labels":
        return Labels(self.rows[kept], self.classes[kept])


NO_LABELS = Labels(torch.empty(0, dtype=torch.long), torch.empty(0, dtype=torch.long))


class Pupil:
    """Of some target rows. `chances` are always the head's probabilities for them, untaught."""

    def __init__(self, rows: Tensor) -> None:
        self._centre = rows.mean(0)
        _, lengths, directions = torch.linalg.svd((rows - self._centre)[:_MOST_ROWS], False)
        # The few widest directions are narrowed, or they alone would say what looks alike.
        floor = (_SHRINKAGE * lengths.square().sum() / rows.shape[1]).clamp(min=1e-12)
        self._basis = directions.T * (lengths.square() + floor).rsqrt()
        self._basis /= ((rows - self._centre) @ self._basis).norm(dim=1).mean().clamp(min=1e-6)
        self._rows = (rows - self._centre) @ self._basis
        self._kernel = _likeness(self._rows[:_MOST_ROWS])

    def beliefs(self, chances: Tensor, labels: Labels) -> Tensor:
        """A score for each class of each row in the process."""
        prior = _PRIOR * chances[:_MOST_ROWS]
        rows, classes = labels.only(labels.rows < _MOST_ROWS)
        errors = functional.one_hot(classes, prior.shape[1]) - prior[rows]
        return prior + self._kernel[:, rows] @ torch.cholesky_solve(errors, self._factor(rows))

    def correction(self, logits: Tensor, chances: Tensor, labels: Labels) -> Head:
        """What to add to these logits of the rows."""
        beliefs, classes = self.beliefs(chances, labels), logits.shape[1]
        wanted = torch.zeros_like(logits)
        # Sharper among many classes, whose small chances would otherwise add up to a large one.
        wanted[:_MOST_ROWS] = (_SHARPNESS * max(math.log10(classes), 1) * beliefs).softmax(1)
        wanted[labels.rows] = _LABEL_WEIGHT * functional.one_hot(labels.classes, classes).float()
        found = logistic(self._rows, wanted, classes, _PENALTY, offsets=logits, most=_ITERATIONS)
        weight = self._basis @ found.weight
        return Head(weight, found.bias - self._centre @ weight)

    def worth_labelling(self, chances: Tensor, labels: Labels, count: int) -> list[int]:
        """Each next row is the one that tells most about the rows that are still in doubt."""
        rows = labels.rows[labels.rows < _MOST_ROWS]
        told = torch.linalg.solve_triangular(self._factor(rows), self._kernel[rows], upper=False)
        covariance = self._kernel - told.T @ told
        # Before it has seen labels, a head does not know where it is wrong.
        heed = _DOUBT * min(_FIRST_DOUBT + len(rows) / _LABELS_TO_KNOW_DOUBT, 1)
        best = self.beliefs(chances, labels).topk(2).values
        doubt = (-heed * (best[:, 0] - best[:, 1])).exp()
        is_free = torch.ones(len(doubt), dtype=torch.bool).index_fill(0, rows, False)
        gains, order = covariance.square() @ doubt, []
        for _ in range(min(count, int(is_free.sum()))):
            variance = covariance.diagonal() + _NOISE
            row = int((doubt * gains / variance).masked_fill(~is_free, -torch.inf).argmax())
            step = covariance[row] / variance[row].sqrt()
            weighted = doubt * step
            gains += step * (step * (step @ weighted) - 2 * (covariance @ weighted))
            covariance.addr_(step, step, alpha=-1)
            is_free[row] = False
            order.append(row)
        return order

    def _factor(self, rows: Tensor) -> Tensor:
        among = self._kernel[rows][:, rows] + _NOISE * torch.eye(len(rows))
        return torch.linalg.cholesky(among)  # type: ignore[no-any-return]


def _likeness(rows: Tensor) -> Tensor:
    """Half is the cosine of two rows, and half how well chains of neighbours join them."""
    unit, own = functional.normalize(rows), torch.eye(len(rows))
    cosines = unit @ unit.T
    nearest = (cosines - 3 * own).topk(min(_NEIGHBOURS, len(rows))).indices
    links = torch.zeros_like(own).scatter_(1, nearest, 1)
    links = (links + links.T) * (2 * cosines).exp()
    paths = torch.cholesky_inverse(
        torch.linalg.cholesky(own - _SPREAD * _over(links, links.sum(1)))
    )
    return (cosines + _over(paths, paths.diagonal())) / 2


def _over(matrix: Tensor, sizes: Tensor) -> Tensor:
    return matrix * torch.outer(sizes.rsqrt(), sizes.rsqrt())
