"""Small operations on arrays of features, which hold one row an image."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
_ROWS_AT_ONCE = 8192


def product(left: Array, right: Array) -> Array:
    """The same float32 in any order of summing, which BLAS picks by processor and threads."""
    return np.asarray(left.astype(np.float64) @ right.astype(np.float64), np.float32)


def unit_rows(rows: Array) -> Array:
    """A row of zeros stays so."""
    unit: Array = rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-12)
    return unit


def log_softmax(logits: Array) -> Array:
    """Along the last axis. SciPy's would cost `predict` its import."""
    shifted = logits - logits.max(-1, keepdims=True)
    logs: Array = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
    return logs


def softmax(logits: Array) -> Array:
    odds: Array = np.exp(logits - logits.max(-1, keepdims=True))
    odds /= odds.sum(-1, keepdims=True)
    return odds


def one_hot(labels: Array, classes: int) -> Array:
    rows: Array = (labels[:, None] == np.arange(classes)).astype(np.float32)
    return rows


def margins(scores: Array) -> Array:
    """Each row's best score less its second."""
    two = np.partition(scores, -2, axis=1)[:, -2:]
    lead: Array = two[:, 1] - two[:, 0]
    return lead


def top_k(scores: Array, count: int) -> Array:
    """The columns of each row's highest scores, the highest first."""
    if not count:
        return np.empty((len(scores), 0), np.intp)
    best = np.argpartition(scores, -count, axis=1)[:, -count:]
    order = np.argsort(-np.take_along_axis(scores, best, 1), axis=1, kind="stable")
    return np.take_along_axis(best, order, 1)


def thinned(rows: Array, most: int) -> Array:
    """Evenly spaced rows, and no more than that many."""
    return rows[:: max(-(-len(rows) // most), 1)]


def batches(count: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]


def group_means(rows: Array, members: Array, groups: int) -> Array:
    """Zero for an empty group."""
    from scipy import sparse

    weights = 1 / np.bincount(members, minlength=groups)[members]
    entries = (weights.astype(np.float32), (members, np.arange(len(members))))
    means: Array = sparse.csr_array(entries, shape=(groups, len(members))) @ rows
    return means


def scatter(rows: Array, members: Array, means: Array) -> Array:
    """The sum of the outer products of each row less its group's mean."""
    total = np.zeros((rows.shape[1], rows.shape[1]), rows.dtype)
    for part in batches(len(rows), _ROWS_AT_ONCE):
        residuals = rows[part] - means[members[part]]
        total += residuals.T @ residuals
    return total
