"""Telling sites apart by one image's features: which head it gets, and which site a batch joins."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from afield._arrays import Array
from afield._evaluation.drift import LEVEL, drift
from afield._store.model import FittedModel
from afield._store.state import Density, Router

# A density was fitted to the very rows that the scores separate, so new rows spread about twice as
# far as it says. Six of its deviations thus keep over 99% of them.
_DEVIATIONS, _GUARD = 6.0, 2 / 3
# The share of a batch that must be told from a site for it to be another. A site with labels takes
# in more, since each of its images that went astray would lose what the labels taught.
_APART, _APART_FROM_LABELS = 0.75, 0.9


class Match(NamedTuple):
    site: str
    has_shifted: bool
    is_a_guess: bool = False  # as the batch or the site has too few images to tell


def with_router(model: FittedModel) -> FittedModel:
    """Where two overlap, a site goes before the sources, and one with labels before one without."""
    if model.site and not model.site.densities:  # a site of a few images takes every image
        return model._replace(router=None)
    heads = [
        (state.densities, 1 + bool(state.learnt)) if state else (model.state.sources[:1], 0)
        for _, _, state in model.heads
    ]
    return model._replace(router=_fit_router(heads))


def likely_sites(
    home: str,
    sites: Mapping[str, Sequence[Density]],
    sources: Sequence[Density],
    batches: Iterable[Array],
) -> list[str]:
    """`home` for each row, unless the row cannot be from there and another site takes it."""
    router = _fit_router([*((own, 1) for own in sites.values()), (sources[:1], 0)])
    if not router or not sites[home]:
        return [home] * sum(map(len, batches))
    names = [*sites, home]  # what looks like the sources stays too
    return [
        names[route]
        for rows in batches
        for route in np.where(router.may_belong(rows, names.index(home)), -1, router.routes(rows))
    ]


def _fit_router(heads: Sequence[tuple[Sequence[Density], int]]) -> Router | None:
    """A linear discriminant between the heads' densities. Of two that overlap, rank decides."""
    own = [(one, index, rank) for index, (every, rank) in enumerate(heads) for one in every]
    if len({index for _, index, _ in own}) < 2:
        return None
    densities, owners, ranks = zip(*own, strict=True)
    weight, centres = _discriminant(densities)
    usual = np.diag(centres)[:, None] - centres  # each one's lead over each other, at its centre
    spreads = np.array(
        [_deviations(one, weight[:, [n]] - weight) for n, one in enumerate(densities)]
    )
    guards = usual - np.maximum(_GUARD * (usual + usual.T), _DEVIATIONS * spreads)
    order = np.subtract.outer(ranks, ranks)
    thresholds = np.select([order > 0, order < 0], [guards, -guards.T], (usual - usual.T) / 2)
    for matrix in (thresholds, guards):  # a head does not compete with itself
        matrix[np.equal.outer(owners, owners)] = -1e8
    weight, thresholds, guards = (one.astype(np.float32) for one in (weight, thresholds, guards))
    return Router(weight, thresholds, guards, np.array(owners))


def nearest_site(sites: Mapping[str, Sequence[Array]], rows: Array) -> str:
    """By the centres of each. One with none is taken only if no site has any."""
    centre = rows.mean(0)

    def gap(site: str) -> float:
        return min((float(np.linalg.norm(own - centre)) for own in sites[site]), default=np.inf)

    return min(sites, key=gap)


def matching_site(
    sites: Mapping[str, Sequence[Density]], labelled: set[str], rows: Array, own: Density | None
) -> Match | None:
    """The site that a batch cannot be told from, image by image. `own` is the batch's density."""
    if not sites:
        return None
    if own is None or not all(sites.values()):  # too few images to tell
        centres = {name: [one.centre for one in every] for name, every in sites.items()}
        site = next((n for n in sites if not sites[n]), nearest_site(centres, rows))
        return Match(site, has_shifted=False, is_a_guess=True)
    distances = {n: min(drift(d, rows, LEVEL).distance for d in sites[n]) for n in sites}
    for site in sorted(sites, key=distances.__getitem__):
        needed = _APART_FROM_LABELS if site in labelled else _APART
        if distances[site] <= 1 or min(_told_apart(own, d, rows) for d in sites[site]) < needed:
            return Match(site, distances[site] > 1)
    return None


def _told_apart(own: Density, other: Density, rows: Array) -> float:
    """Of the rows that had no part in their density's shape."""
    weight, centres = _discriminant([own, other])
    return float((rows[1::2] @ weight @ [1, -1] > centres.mean(0) @ [1, -1]).mean())


def _discriminant(densities: Sequence[Density]) -> tuple[Array, Array]:
    """A column for each density, and the scores at each one's centre."""
    width = len(densities[0].mean)
    pooled = np.eye(width) * np.mean([own.rest**-2.0 for own in densities])
    for own in densities:
        pooled += own.directions.T * _excess(own) @ own.directions / len(densities)
    means = np.stack([own.mean for own in densities])
    weight = np.linalg.solve(pooled, (means - means.mean(0)).T)
    return weight, np.stack([own.centre for own in densities]) @ weight


def _deviations(density: Density, weight: Array) -> Array:
    """Of its rows' products with each column."""
    along = _excess(density) @ np.square(density.directions @ weight)
    return np.asarray(np.sqrt(along + np.square(weight).sum(0) / density.rest**2))


def _excess(density: Density) -> Array:
    """Of the variance along each main direction, over that along the others."""
    return np.asarray(density.scales**-2.0 - density.rest**-2.0).clip(min=0)
