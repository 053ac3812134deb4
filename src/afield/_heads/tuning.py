"""A discriminant's shrinkage and views, chosen by cross-validation on the sources."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from afield._heads.base import Arrays, Views
from afield._heads.discriminant import Gaussians, fit_gaussians
from afield._heads.folds import folds_of, keeps_groups_whole

SHRINKAGES = (3.0, 1.0, 0.3)  # the safest first; below the last, a new place suffers
_MOST_ROWS, _MOST_CLASSES, _MOST_SOURCES = 4096, 128, 5
_LEAST_HARM = 0.02


class Tuned(NamedTuple):
    shrinkage: float
    harmful: list[str]  # the changes whose views are left out


def source_gaussians(arrays: Arrays, left_out: Sequence[str] = ()) -> Gaussians:
    return fit_gaussians(*with_views(arrays, left_out), len(arrays.classes))


def with_views(arrays: Arrays, left_out: Sequence[str]) -> tuple[Tensor, Tensor]:
    """The source rows together with their views, and the labels of both."""
    rows, labels = arrays.source, arrays.labels
    if arrays.views and len((views := _without(arrays.views, left_out)).rows):
        # What all views have in common, such as softer edges, says nothing of any class.
        level = views.rows - views.rows.mean(0) + rows[views.originals].mean(0)
        rows, labels = torch.cat([rows, level]), torch.cat([labels, labels[views.originals]])
    return rows, labels


def tune(arrays: Arrays, shrinkage: float | None) -> Tuned:
    """A weaker shrinkage must be clearly better, since the sources cannot show what it risks."""
    sample, tried = _sample(arrays), [shrinkage] if shrinkage else SHRINKAGES
    hits = _hits(sample, tried, [])
    best = hits[int(hits.sum(1).argmax())]
    index = next(index for index, own in enumerate(hits) if not _beats(best, own, 1))
    return Tuned(tried[index], _harmful(sample, tried[index], hits[index]))


def _harmful(arrays: Arrays, shrinkage: float, hits: Tensor) -> list[str]:
    """The worst first, since a view has several changes, and all would share its blame."""
    found: list[str] = []
    while arrays.views and (left := [c for c in arrays.views.changes if c not in found]):
        without = torch.cat([_hits(arrays, [shrinkage], [*found, change]) for change in left])
        worst = int(without.sum(1).argmax())
        if not _beats(without[worst], hits, 2, _LEAST_HARM):
            break
        found, hits = [*found, left[worst]], without[worst]
    return found


def _hits(arrays: Arrays, shrinkages: Sequence[float], left_out: Sequence[str]) -> Tensor:
    """For each shrinkage, whether each row comes out right when its fold is held out."""
    folds = _folds(arrays)
    hits = torch.zeros(len(shrinkages), len(folds))
    for held in (folds == fold for fold in folds[folds >= 0].unique()):
        gaussians = source_gaussians(_only(arrays, ~held), left_out)
        for index, shrinkage in enumerate(shrinkages):
            logits = gaussians.head(shrinkage).logits(arrays.source[held])
            answers = logits.masked_fill(gaussians.counts == 0, -torch.inf).argmax(1)
            hits[index, held] = (answers == arrays.labels[held]).float()
    return hits


def _folds(arrays: Arrays) -> Tensor:
    """Whole sources where that is possible, as they are the nearest thing to a new place."""
    if arrays.domains is not None:
        folds: Tensor = arrays.domains.unique(return_inverse=True)[1] % _MOST_SOURCES
        rest = [arrays.labels[folds != fold] for fold in folds.unique()]
        has_every_class = all(len(own.unique()) == len(arrays.classes) for own in rest)
        is_large = min(map(len, rest)) >= len(folds) / 4
        if has_every_class and is_large and keeps_groups_whole(folds, arrays.groups):
            return folds
    return folds_of(arrays.labels, arrays.groups)


def _beats(ours: Tensor, theirs: Tensor, errors: float, least: float = 0) -> bool:
    gaps = ours - theirs
    return bool(gaps.mean() > max(least, errors * float(gaps.std(correction=0)) / len(gaps) ** 0.5))


def _sample(arrays: Arrays) -> Arrays:
    """Of bounded size, and of whole classes, so that each keeps several rows."""
    rows = (arrays.labels % -(-len(arrays.classes) // _MOST_CLASSES) == 0).nonzero()[:, 0]
    kept = torch.zeros_like(arrays.labels, dtype=torch.bool)
    kept[rows[:: -(-len(rows) // _MOST_ROWS)]] = True
    sample = _only(arrays, kept)
    present, labels = sample.labels.unique(return_inverse=True)
    return sample._replace(labels=labels, classes=[arrays.classes[index] for index in present])


def _only(arrays: Arrays, kept: Tensor) -> Arrays:
    """Those source rows, and the views of them alone."""
    if views := arrays.views:
        views = _some(views, kept[views.originals])
        views = views._replace(originals=kept.cumsum(0)[views.originals] - 1)
    domains, groups = (
        None if own is None else own[kept] for own in (arrays.domains, arrays.groups)
    )
    return arrays._replace(
        source=arrays.source[kept],
        labels=arrays.labels[kept],
        domains=domains,
        views=views,
        groups=groups,
    )


def _without(views: Views, changes: Sequence[str]) -> Views:
    for change in changes:
        views = _some(views, ~views.changes[change])
    return views


def _some(views: Views, kept: Tensor) -> Views:
    changes = {name: made[kept] for name, made in views.changes.items()}
    return Views(views.rows[kept], views.originals[kept], changes)
