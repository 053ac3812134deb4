"""Telling plain images from a domain's own, by the rows that reach the head.

A density alone lets them pass: a network gives a plain image small features, near the middle.
"""

import hashlib
from typing import NamedTuple

import numpy as np

from afield._arrays import Array, batches, thinned
from afield._encoders.base import BATCH, Encoder
from afield._encoders.cache import FeatureCache
from afield._images.plain import plain_image

_FEWEST_IMAGES, _MOST_IMAGES, _OPERATIONS = 96, 768, 2e11
_MOST_OWN, _MOST_DIRECTIONS, _LANDMARK_VALUES = 1000, 64, 80_000
_PENALTY, _LOWEST_LIMIT = 0.02, -0.5
_MARKED = 0.01  # the share of a domain's own images that may be taken for plain


class Plain(NamedTuple):
    """A regression that is high for plain images. Its arithmetic is the same on torch tensors."""

    mean: Array  # of the plain images' rows
    directions: Array  # (directions, width): those that they vary along, scaled to shrink them
    scale: Array
    landmarks: Array  # (landmarks, width): some of them, placed
    by_place: Array  # (width,): this and the next two are the regression's weights
    by_landmark: Array
    by_length: Array
    limit: Array  # of its score
    reach: Array  # for each landmark, a nearness that none of the domain's images comes to

    def holds(self, rows: Array) -> Array:
        """Whether each row is a plain image's, of a kind that the domain does not have."""
        places, nearness, length = self.terms(rows)
        score = places @ self.by_place + nearness @ self.by_landmark + length * self.by_length
        is_plain: Array = (score > self.limit) | ((nearness - self.reach).clip(min=0).sum(1) > 0)
        return is_plain

    def terms(self, rows: Array) -> tuple[Array, Array, Array]:
        places = self.placed(rows)
        squares = (places * places).sum(1)
        apart = squares[:, None] + (self.landmarks * self.landmarks).sum(1)
        apart = apart - 2 * places @ self.landmarks.T
        return places, 1 / (1 + apart) ** 2, (squares + 1e-6) ** 0.25

    def placed(self, rows: Array) -> Array:
        """Where plain images of all colours lie close together."""
        centred = rows - self.mean
        places: Array = (centred - centred @ self.directions.T @ self.directions) * self.scale
        return places

    def check(self, width: int) -> "Plain":
        """Raises ValueError unless stored arrays fit each other, and rows of that width."""
        ranks, marks = self.directions.shape[:1], self.landmarks.shape[:1]
        shapes = (width,), (*ranks, width), (), (*marks, width), (width,), marks, (), (), marks
        if tuple(own.shape for own in self) != shapes:
            raise ValueError("what it knows of plain images does not fit its head")
        return self


def plain_features(encoder: Encoder, *, cached: bool) -> Array:
    """Of many plain images, or fewer for a costly encoder. `cached` suits one that is frozen."""
    count = np.clip(
        _OPERATIONS // max(encoder.operations_an_image(), 1), _FEWEST_IMAGES, _MOST_IMAGES
    )
    cache, found = FeatureCache(encoder, writes=True) if cached else None, []
    for numbers in map(range(int(count)).__getitem__, batches(int(count), BATCH)):
        pixels = np.stack([plain_image(number, encoder.preprocessing) for number in numbers])
        key, parts = f"plain-{hashlib.sha256(pixels.tobytes()).hexdigest()[:32]}", []
        for index, part in enumerate(encoder.parts):
            if cache is None or (rows := cache.read(key, index)) is None:
                rows = part.encode_part(pixels, steady=False)
                if cache is not None:
                    cache.write({key: rows}, index)
            parts.append(rows.reshape(len(pixels), -1))
        found.append(encoder.join(parts))
    return np.vstack(found)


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
