"""Learning from a few target labels, and finding the images whose labels would teach most.

A label says how wrong the head is at one image, and so at its neighbours. A Gaussian process
spreads those errors over the target. A linear correction to the head is then fitted to what the
process believes, so the saved model needs no row of any image.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from afield._arrays import Array, log_softmax, margins, one_hot, softmax, top_k, unit_rows
from afield._labels.choosing import most_telling
from afield._linear import Linear

_MOST_ROWS = 2000  # in the process. Later rows teach only by their own labels.
_NOISE, _PRIOR, _SHARPNESS = 0.03, 0.4, 12.0
_SHRINKAGE, _NEIGHBOURS, _SPREAD = 20.0, 5, 0.95
_DOUBT, _FIRST_DOUBT, _LABELS_TO_KNOW_DOUBT = 3.0, 0.2, 20
_PENALTY, _LABEL_WEIGHT, _ITERATIONS = 0.1, 3.0, 20


class Labels(NamedTuple):
    rows: Array
    classes: Array

    def only(self, kept: Array) -> "Labels":
        return Labels(self.rows[kept], self.classes[kept])


NO_LABELS = Labels(np.empty(0, int), np.empty(0, int))


class ActiveLearner:
    """Of some target rows. `probabilities` are always the head's for them, before any label."""

    def __init__(self, rows: Array) -> None:
        self._centre = rows.mean(0)
        centred = rows - self._centre
        _, lengths, directions = np.linalg.svd(centred[:_MOST_ROWS], full_matrices=False)
        # The few widest directions are narrowed, or they alone would say what is near.
        floor = max(_SHRINKAGE * float(np.square(lengths).sum()) / rows.shape[1], 1e-12)
        self._basis = directions.T / np.sqrt(np.square(lengths) + floor)
        self._basis /= max(float(np.linalg.norm(centred @ self._basis, axis=1).mean()), 1e-6)
        self._rows = centred @ self._basis
        self._kernel = _kernel(self._rows[:_MOST_ROWS])

    def beliefs(self, probabilities: Array, labels: Labels) -> Array:
        """A score for each class of each row in the process."""
        prior = _PRIOR * probabilities[:_MOST_ROWS]
        rows, classes = labels.only(labels.rows < _MOST_ROWS)
        errors = one_hot(classes, prior.shape[1]) - prior[rows]
        scores: Array = prior + self._kernel[:, rows] @ np.linalg.solve(self._among(rows), errors)
        return scores

    def correction(
        self, logits: Array, probabilities: Array, labels: Labels, unseen: Array | None = None
    ) -> Linear:
        """What to add to these logits of the rows. It is not fitted to those that are `unseen`."""
        beliefs, classes = self.beliefs(probabilities, labels), logits.shape[1]
        wanted = np.zeros_like(logits)
        # Sharper among many classes, whose small probabilities would otherwise add up.
        wanted[:_MOST_ROWS] = softmax(_SHARPNESS * max(math.log10(classes), 1) * beliefs)
        wanted[labels.rows] = _LABEL_WEIGHT * one_hot(labels.classes, classes)
        seen = slice(None) if unseen is None else ~unseen
        found = _logistic(self._rows[seen], wanted[seen], logits[seen])
        weight = self._basis @ found.weight
        return Linear(weight, found.bias - self._centre @ weight)

    def worth_labelling(self, probabilities: Array, labels: Labels, count: int) -> list[int]:
        """Each next row is the one that tells most about the rows that are still in doubt."""
        rows = labels.rows[labels.rows < _MOST_ROWS]
        # Before it has seen labels, a head does not know where it is wrong.
        heed = _DOUBT * min(_FIRST_DOUBT + len(rows) / _LABELS_TO_KNOW_DOUBT, 1)
        doubt = np.exp(-heed * margins(self.beliefs(probabilities, labels))).astype(np.float32)
        return most_telling(self._kernel, _NOISE, rows, doubt, count)

    def likeliest(self, probabilities: Array, labels: Labels, label: int, count: int) -> list[int]:
        """The unlabelled rows that are likeliest to have that label."""
        beliefs = self.beliefs(probabilities, labels)
        order = np.argsort(np.delete(beliefs, label, 1).max(1) - beliefs[:, label], kind="stable")
        rows: list[int] = order[~np.isin(order, labels.rows)][:count].tolist()
        return rows

    def _among(self, rows: Array) -> Array:
        among: Array = self._kernel[rows][:, rows] + _NOISE * np.eye(len(rows), dtype=np.float32)
        return among


def _logistic(rows: Array, wanted: Array, offsets: Array) -> Linear:
    """Logistic regression on a weight for each class of each row, on top of fixed logits.

    scikit-learn's takes neither.
    """
    shape, totals = (rows.shape[1] + 1, wanted.shape[1]), wanted.sum(1, keepdims=True)

    def loss_and_gradient(flat: Array) -> tuple[float, Array]:
        both = flat.reshape(shape).astype(np.float32)
        weight = both[:-1]
        logs = log_softmax(rows @ weight + both[-1] + offsets)
        loss = _PENALTY * np.square(weight).sum(dtype=float) / 2 - (wanted * logs).sum(dtype=float)
        errors = np.exp(logs) * totals - wanted
        gradient = np.vstack([_PENALTY * weight + rows.T @ errors, errors.sum(0)])
        return loss / len(rows), gradient.ravel().astype(float) / len(rows)

    options = {"method": "L-BFGS-B", "jac": True, "options": {"maxiter": _ITERATIONS}}
    found = optimize.minimize(loss_and_gradient, np.zeros(math.prod(shape)), **options)
    both = found.x.reshape(shape).astype(np.float32)
    return Linear(both[:-1], both[-1])


def _kernel(rows: Array) -> Array:
    """Half is the cosine of two rows, and half how well chains of neighbours join them."""
    unit, own = unit_rows(rows), np.eye(len(rows), dtype=np.float32)
    cosines, links = unit @ unit.T, np.zeros_like(own)
    np.put_along_axis(links, top_k(cosines - 3 * own, min(_NEIGHBOURS, len(rows))), 1, 1)
    links = (links + links.T) * np.exp(2 * cosines)
    paths = linalg.inv(own - _SPREAD * _over(links, links.sum(1)))
    kernel: Array = (cosines + _over(paths, paths.diagonal())) / 2
    return kernel


def _over(matrix: Array, sizes: Array) -> Array:
    scaled: Array = matrix / np.sqrt(np.outer(sizes, sizes))
    return scaled
