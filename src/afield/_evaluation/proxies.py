"""Proxy metrics of a model's accuracy on a target, which need no label and no source image."""

import numpy as np

from afield._arrays import Array, one_hot
from afield._heads.gaussians import Gaussians
from afield._heads.neighbours import nearest_others
from afield._heads.priors import bias_towards
from afield._heads.readings import weigh
from afield._heads.shift import estimate_shift

_MOST_NEIGHBOURS = 10


def rival_agreement(
    sources: Gaussians, rows: Array, predictions: Array, priors: Array | None = None
) -> float | None:
    """How often two other heads predict the same.

    They see the rows about their own mean and never train on the target, so they do not follow a
    model that has collapsed onto one class. One goes by distance, and one by angle. They heed any
    `priors` that the user gave.
    """
    has_mean = sources.counts > 0
    judged = np.append(has_mean, False)[predictions]  # `unknown` has no mean
    if has_mean.sum() < 2 or not judged.any():
        return None
    rows, weight = rows[judged], sources.directions(shrinkage=1.0)
    lengths = (sources.means.T * weight).sum(0).clip(min=1e-12)
    scores = np.where(has_mean, (rows - rows.mean(0)) @ weight, -np.inf)
    both = [scores - lengths / 2, scores / np.sqrt(lengths)]
    if priors is not None and has_mean.all():
        both = [own + bias_towards(own, priors) for own in both]
    rivals = np.stack(both).argmax(2)
    return float((rivals == predictions[judged]).mean())


def neighbour_agreement(rows: Array, predictions: Array, classes: int) -> float | None:
    """How often an image gets the prediction that most of its nearest neighbours do."""
    if not (count := min(_MOST_NEIGHBOURS, len(rows) // classes // 3)):
        return None
    theirs = predictions[nearest_others(rows - rows.mean(0), count)]
    votes = np.sum([one_hot(column, classes) for column in theirs.T], 0)
    return float((votes.argmax(1) == predictions).mean())


def prior_overlap(usual: Array, predictions: Array) -> float:
    """How much of the predicted proportions is also expected. Half of chance is let off."""
    counts = np.bincount(predictions, minlength=len(usual))[: len(usual)]
    expected = usual / usual.sum() * counts.sum()
    excess = (counts - expected - np.sqrt(expected) / 2 - 0.5).clip(min=0).sum()
    return 1 - float(excess / max(counts.sum(), 1))


def evidence_of_a_shift(sources: Gaussians, rows: Array) -> float | None:
    """Above 0, the rows look like a mix of the classes, however far from the sources they lie."""
    if len(rows) < 2 or (has_mean := sources.counts > 0).sum() < 2:
        return None
    sources = sources._replace(means=sources.means[has_mean], counts=sources.counts[has_mean])
    shift = estimate_shift(sources, sources.discriminant(1.0), sources.counts, rows)
    return weigh(sources, 1.0, sources.priors, rows, shift).for_a_shift


def distance(sources: Gaussians, rows: Array) -> float:
    """Of the target from the sources' centre, over that of a typical class."""
    usual = np.sqrt(np.square(sources.means).sum() / max(np.count_nonzero(sources.counts), 1))
    return min(float(np.linalg.norm(rows.mean(0) - sources.centre) / max(usual, 1e-6)), 1000)
