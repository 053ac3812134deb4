"""Telling plain images from a domain's own, by the rows that reach the head.

A density alone lets them pass: a network gives a plain image small features, near the middle.
"""

import numpy as np

from afield._arrays import Array, thinned
from afield._store.plain import Plain

_MOST_OWN, _MOST_DIRECTIONS, _LANDMARK_VALUES = 1000, 64, 80_000
_PENALTY, _LOWEST_LIMIT = 0.02, -0.5
_MARKED = 0.01  # the share of a domain's own images that may be taken for plain


def fit_plain(plain: Array, own: Array) -> Plain | None:
    """From the rows of `plain_features`, and a domain's own rows in a random order.

    Plain images that are like the domain's own, such as its empty frames, are not marked.
    """
    plain, own = plain.astype(float), thinned(own, _MOST_OWN).astype(float)
    rows = np.vstack([plain, own])
    if len(own) < 2 or not np.isfinite(rows).all() or (rows == rows[0]).all():
        return None
    shape = _shape_of(plain, rows)
    places, nearness, length = shape.terms(rows)
    size = 4 * np.sqrt(places.var(0).sum())  # so that the landmarks have the greater say
    terms = np.column_stack([places / size, nearness, length])
    weights, offset, unseen = _ridge(terms, np.arange(len(rows)) < len(plain))
    limit = max(np.quantile(unseen[len(plain) :], 1 - _MARKED), _LOWEST_LIMIT) - offset
    width = rows.shape[1]
    fitted = *shape[:4], weights[:width] / size, weights[width:-1], weights[-1], limit
    reach = _reach(nearness[len(plain) :])
    return Plain(*(np.asarray(array, np.float32) for array in (*fitted, reach)))


def _shape_of(plain: Array, rows: Array) -> Plain:
    """With no regression yet."""
    mean, unset = plain.mean(0), np.empty(0)
    _, lengths, directions = np.linalg.svd(plain - mean, full_matrices=False)
    rank = min(len(plain) // 3, len(lengths) // 2, _MOST_DIRECTIONS)
    least = 1e-3 * np.sqrt(rows.var(0).sum())  # so that rounding is not magnified
    deviations = lengths / len(plain) ** 0.5
    kept = 1 / np.hypot(1, deviations[:rank] / max(deviations[rank], least))
    directions = directions[:rank] * np.sqrt(1 - kept)[:, None]
    shape = Plain(mean, directions, np.ones(()), *[unset] * 6)
    places = shape.placed(plain)
    scale = 1.5 / max(np.median(np.linalg.norm(places, axis=1)), least)
    return shape._replace(
        scale=np.asarray(scale), landmarks=places[: _LANDMARK_VALUES // len(mean)] * scale
    )


def _reach(nearness: Array) -> Array:
    """A part of the way from each landmark to the nearest own row, which new ones seldom pass."""
    squares = (nearness**-0.5 - 1).clip(min=1e-12)
    nearest, second = np.partition(squares, 1, axis=0)[:2]
    unseen = (squares / np.where(squares == nearest, second, nearest)).min(1)
    part = 0.8 * min(np.quantile(unseen, _MARKED), 1)
    # The least step keeps rounding from marking an own image that lies on a landmark.
    return np.asarray(1 / (1 + part * nearest) ** 2 + 1e-3)


def _ridge(terms: Array, is_plain: Array) -> tuple[Array, float, Array]:
    """Weights and an offset that aim at 1 and -1, and each row's score were it left out."""
    aims = np.where(is_plain, 1.0, -1.0)
    roots = np.sqrt(0.5 / np.where(is_plain, is_plain.mean(), 1 - is_plain.mean()))
    middle = np.average(terms, 0, roots**2)
    design = np.column_stack([terms - middle, np.ones(len(terms))]) * roots[:, None]
    products = design.T @ design
    products += _PENALTY * np.trace(products) / len(terms) * np.eye(len(products))
    solver = np.linalg.solve(products, design.T)
    weights, leverage = solver @ (aims * roots), (design * solver.T).sum(1)
    unseen = aims - (aims - design @ weights / roots) / (1 - leverage)
    return weights[:-1], float(weights[-1] - middle @ weights[:-1]), unseen
