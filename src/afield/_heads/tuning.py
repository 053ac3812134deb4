"""A discriminant's shrinkage and augmentations, chosen by cross-validation on the sources."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from afield._arrays import Array, thinned
from afield._heads.base import Augmentations, Source
from afield._heads.folds import folds_of, keeps_groups_whole
from afield._heads.gaussians import Gaussians

SHRINKAGES = (3.0, 1.0, 0.3)  # the safest first; below the last, a new domain suffers
_MOST_ROWS, _MOST_CLASSES, _MOST_SOURCES = 4096, 128, 5
_LEAST_HARM = 0.02


class Tuned(NamedTuple):
    shrinkage: float
    harmful: list[str]  # the changes whose augmentations are left out
    hits: Array  # of each row that cross-validation held out


def augmented(source: Source, left_out: Sequence[str]) -> tuple[Array, Array]:
    """The source rows together with their augmentations, and the labels of both."""
    rows, labels, more = source.rows, source.labels, source.augmentations
    for change in left_out:
        more = more and _some(more, ~more.changes[change])
    if not more or not len(more.rows):
        return rows, labels
    # What all augmentations have in common, such as softer edges, says nothing of any class.
    level = more.rows - more.rows.mean(0) + rows[more.originals].mean(0)
    return np.concatenate([rows, level]), np.concatenate([labels, labels[more.originals]])


def tune(source: Source, shrinkage: float | None) -> Tuned:
    """A weaker shrinkage must be clearly better, since the sources cannot show what it risks."""
    sample, tried = _sample(source), [shrinkage] if shrinkage else SHRINKAGES
    hits = _hits(sample, tried, [])
    best = hits[hits.sum(1).argmax()]
    index = next(index for index, own in enumerate(hits) if not _beats(best, own, 1))
    harmful = _harmful(sample, tried[index], hits[index])
    return Tuned(tried[index], harmful, hits[index][_folds(sample) >= 0])


def _harmful(source: Source, shrinkage: float, hits: Array) -> list[str]:
    """The worst first, since an augmentation has several changes, and all would share its blame."""
    found: list[str] = []
    changes = source.augmentations.changes if source.augmentations else {}
    while left := [change for change in changes if change not in found]:
        without = np.concatenate([_hits(source, [shrinkage], [*found, own]) for own in left])
        worst = int(without.sum(1).argmax())
        if not _beats(without[worst], hits, 2, _LEAST_HARM):
            break
        found, hits = [*found, left[worst]], without[worst]
    return found


def _hits(source: Source, shrinkages: Sequence[float], left_out: Sequence[str]) -> Array:
    """For each shrinkage, whether each row comes out right when its fold is held out."""
    folds = _folds(source)
    hits = np.zeros((len(shrinkages), len(folds)))
    for held in (folds == fold for fold in np.unique(folds[folds >= 0])):
        rows, labels = augmented(only_rows(source, ~held), left_out)
        gaussians = Gaussians.from_rows(rows, labels, len(source.classes))
        for index, shrinkage in enumerate(shrinkages):
            logits = gaussians.discriminant(shrinkage).logits(source.rows[held])
            predictions = np.where(gaussians.counts > 0, logits, -np.inf).argmax(1)
            hits[index, held] = predictions == source.labels[held]
    return hits


def _folds(source: Source) -> Array:
    """Whole sources where that is possible, as they are the nearest thing to a new domain."""
    if source.domains is not None:
        folds: Array = np.unique(source.domains, return_inverse=True)[1] % _MOST_SOURCES
        rest = [source.labels[folds != fold] for fold in np.unique(folds)]
        has_every_class = all(len(np.unique(own)) == len(source.classes) for own in rest)
        is_large = min(map(len, rest)) >= len(folds) / 4
        if has_every_class and is_large and keeps_groups_whole(folds, source.groups):
            return folds
    return folds_of(source.labels, source.groups)


def _beats(ours: Array, theirs: Array, errors: float, least: float = 0) -> bool:
    gaps = ours - theirs
    return bool(gaps.mean() > max(least, errors * float(gaps.std()) / len(gaps) ** 0.5))


def _sample(source: Source) -> Source:
    """Of bounded size, and of whole classes, so that each keeps several rows."""
    rows = np.flatnonzero(source.labels % -(-len(source.classes) // _MOST_CLASSES) == 0)
    sample = only_rows(source, np.isin(np.arange(len(source.labels)), thinned(rows, _MOST_ROWS)))
    present, labels = np.unique(sample.labels, return_inverse=True)
    return sample._replace(labels=labels, classes=[source.classes[index] for index in present])


def only_rows(source: Source, kept: Array) -> Source:
    """Those source rows, and the augmentations of them alone."""
    if more := source.augmentations:
        more = _some(more, kept[more.originals])
        more = more._replace(originals=kept.cumsum()[more.originals] - 1)
    domains, groups = (own if own is None else own[kept] for own in (source.domains, source.groups))
    return Source(source.rows[kept], source.labels[kept], source.classes, domains, groups, more)


def _some(more: Augmentations, kept: Array) -> Augmentations:
    changes = {name: made[kept] for name, made in more.changes.items()}
    return Augmentations(more.rows[kept], more.originals[kept], changes)
