"""Ridge regression, with one independent output for each tag or number."""

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np
from pydantic import Field

from afield._arrays import Array, batches
from afield._heads.base import Head, Source
from afield._heads.folds import FOLDS
from afield._linear import Linear

# In units of the features' mean variance. The strongest, which suffers least elsewhere, is first.
PENALTIES = (3.0, 1.0, 0.3, 0.1, 0.03)
_MAY_LOSE = 0.1  # of what the best explains, for a stronger penalty
_MOST_TUNING_ROWS, _ROWS_AT_ONCE = 10_000, 8192


class Ridge(Head):
    """A label of NaN is left out. `held_out_` has some rows' indices, and their scores by folds."""

    class Config(Head.Config):
        penalty: float | None = Field(None, gt=0)  # by cross-validation if unset

    config: Config
    tasks = ("multilabel", "regression")

    def fit(self, source: Source) -> Self:
        rows, labels = source.rows, source.labels
        tried = [self.config.penalty] if self.config.penalty else PENALTIES
        some = np.arange(len(rows))[:: -(-len(rows) // _MOST_TUNING_ROWS)]
        groups = (np.arange(len(rows)) if source.groups is None else source.groups)[some]
        scores = _by_folds(rows[some], labels[some], groups, tried)
        explained = [_explained(own, labels[some]) for own in scores]
        best = next(n for n, own in enumerate(explained) if own >= (1 - _MAY_LOSE) * max(explained))
        (self.linear_,), self.held_out_ = _solved(rows, labels, [tried[best]]), (some, scores[best])
        how = "as set" if self.config.penalty else "chosen by cross-validation on the sources"
        self.notes_ = [f"The head is a ridge regression with a penalty of {tried[best]:g}, {how}."]
        return self


def _by_folds(rows: Array, labels: Array, groups: Array, penalties: Sequence[float]) -> Array:
    """With all in one group, nothing can be held out, and the scores say nothing."""
    folds = np.unique(groups, return_inverse=True)[1] % FOLDS
    scores = np.zeros((len(penalties), *labels.shape), np.float32) + _means(labels)
    for held in (folds == fold for fold in np.unique(folds) if folds.any()):
        for own, linear in zip(scores, _solved(rows[~held], labels[~held], penalties), strict=True):
            # Each fold's own mean would make its scores fall as its labels rise.
            own[held] += (rows[held] - rows.mean(0)) @ linear.weight
    return scores


def _explained(scores: Array, labels: Array) -> float:
    """The mean squared correlation, which allows for a later change of scale."""
    known = ~np.isnan(labels)
    ours, theirs = (np.where(known, own - _means(own), 0) for own in (scores, labels))
    sizes = (np.square(ours).sum(0) * np.square(theirs).sum(0)).clip(min=1e-30)
    return float(np.mean(np.square((ours * theirs).sum(0).clip(min=0)) / sizes))


def _solved(rows: Array, labels: Array, penalties: Sequence[float]) -> Iterator[Linear]:
    centre, missing = rows.mean(0), np.isnan(labels)
    gram, size = _gram(rows, centre), rows.shape[1]
    unit = max(float(np.trace(gram)) / size / len(rows), 1e-12)
    means, weights = _means(labels), np.zeros((len(penalties), size, labels.shape[1]))
    centres = np.tile(centre, (labels.shape[1], 1))
    products = rows.T @ np.where(missing, 0, labels - means).astype(np.float32)
    for columns in _alike(missing):
        gone = rows[missing[:, columns[0]]]
        if not (count := len(rows) - len(gone)):
            continue
        move = -(gone - centre).sum(0) / count
        own = gram - _gram(gone, centre) - count * np.outer(move, move)
        centres[columns] += move
        for weight, penalty in zip(weights, penalties, strict=True):
            weight[:, columns] = np.linalg.solve(
                own + penalty * unit * count * np.eye(size), products[:, columns]
            )
    for weight in weights:
        bias = means - (centres.T * weight).sum(0)
        yield Linear(weight.astype(np.float32), bias.astype(np.float32))


def _alike(missing: Array) -> list[list[int]]:
    """The columns that lack the same rows, and so share a solution."""
    found: dict[bytes, list[int]] = {}
    for index, column in enumerate(missing.T):
        found.setdefault(np.packbits(column).tobytes(), []).append(index)
    return [*found.values()]


def _gram(rows: Array, centre: Array) -> Array:
    total = np.zeros((len(centre), len(centre)))
    for part in batches(len(rows), _ROWS_AT_ONCE):
        total += (own := rows[part] - centre).T @ own
    return total


def _means(labels: Array) -> Array:
    return np.asarray(np.nansum(labels, 0) / (~np.isnan(labels)).sum(0).clip(min=1))
