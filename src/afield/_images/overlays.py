"""Laying one small picture over another, to see whether the two show the very same thing.

Every function takes a stack of pictures, with their rows and columns last.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from afield._arrays import Array

SIDE, TINT_SIDE = 64, 16
_STEPS = {16: 3, 32: 3, 64: 1}  # of alignment, at each size
# The most stretch, turn and shift. More would make one handwritten digit into another.
_FARTHEST = np.array([[0.08, 0.035, 0.1], [0.035, 0.08, 0.1]], np.float32)
_KNEES = np.array([0, 96, 176, 208, 224, 240], np.float32)  # where a change of exposure may bend
# These are levels of 255.
_FLAT, _ROUNDING, _SHADING, _TEXTURE, _SPOT, _TINT = 0.02, 0.2, 1.5, 0.9, 18, 20
_NOISE_LEFT = 0.8  # in the detail, with room to spare, over the median of the finest noise
_LEAST_CORRELATION = 0.8
_TEXTURES, _MISMATCHES = (
    (0, 0.15, 0.7, 0.95),
    (0.004, 0.008, 0.008, 0.1),
)  # with that much texture, so much may differ


class Comparison(NamedTuple):
    correlation: Array  # of their detail
    mismatch: Array  # the share of it that differs beyond noise, faint parts counting as bold ones
    texture: Array  # the share of it that is neither shading nor straight lines
    filled: Array  # the share of the picture that is not one flat colour
    spot: Array  # the greatest difference in brightness that no slight movement explains
    tint: Array  # the same in colour

    @property
    def are_copies(self) -> Array:
        """Smooth parts and simple shapes are often alike by chance, so they must match closely.

        Different things before one textured background differ in a spot.
        """
        is_close = self.mismatch < self.filled * np.interp(self.texture, _TEXTURES, _MISMATCHES)
        has_no_spot = (self.spot < _SPOT) & (self.tint < _TINT)
        return np.asarray((self.correlation > _LEAST_CORRELATION) & is_close & has_no_spot)


def compare(greys: Array, tints: Array) -> Comparison:
    """Of pairs: `greys` is (pairs, 2, SIDE, SIDE), and `tints` (pairs, 2, 2, TINT_SIDE, TINT_SIDE).

    The darker of each comes first, since only it tells what the other's burnt-out parts held.
    """
    moves = _alignment(greys)
    (first, second), inside = _laid(greys, moves)
    gain = ((second.mean((1, 2)) + 1) / (first.mean((1, 2)) + 1)).clip(max=1.5)[:, None, None]
    tint = []
    for channel in range(2):
        (own, other), within = _laid(tints[:, :, channel], moves)
        tint.append(_gap(own * gain, other, within))

    tones = np.maximum(first[:, None] - _KNEES[:, None, None], 0) / 128
    tones = np.concatenate([np.ones_like(first[:, None]), tones], 1)
    weights = _fit(smoothed(tones, 1), smoothed(second, 1), inside)
    raw = np.stack([np.einsum("nk,nkyx->nyx", weights, tones), second])
    soft = smoothed(raw, 0.8)
    finest = (raw - soft)[..., 6:-6:2, 6:-6:2]
    filled = (np.abs(finest).max(0) > _FLAT).mean((1, 2))
    noise = np.abs(np.subtract(*finest))
    noise = np.square(_NOISE_LEFT * np.median(noise, (1, 2), keepdims=True))
    return Comparison(
        *_compare_detail(soft, inside, noise),
        filled,
        _gap(soft[0], soft[1], inside),
        np.maximum(*tint),
    )


def _compare_detail(both: Array, inside: Array, noise: Array) -> tuple[Array, Array, Array]:
    def total(values: Array) -> Array:
        return np.asarray((values * inside).sum((-2, -1)) + 1e-6)

    def around(deviation: float) -> Array:
        return np.asarray(smoothed(both * inside, deviation) / (smoothed(inside, deviation) + 1e-4))

    first, second = detail = (around(1.2) - around(8)) * inside
    correlation = total(first * second) / np.sqrt(total(detail * detail).prod(0))
    strength = smoothed(first * first + second * second, 2)
    unexplained = (smoothed(np.square(first - second), 2) - noise).clip(min=0)
    scale = strength + noise + _ROUNDING**2

    # The eigenvalues of the structure tensor. Along a line, the lesser is next to nothing.
    down, across = np.gradient(both[0], axis=(1, 2))
    yy, xx, xy = smoothed(np.stack([down * down, across * across, down * across]), 2)
    mean, spread = (yy + xx) / 2, np.hypot((yy - xx) / 2, xy)
    is_textured = mean - spread > _TEXTURE**2 + noise + mean / 20
    texture = total(is_textured) / (total(strength > 2 * _SHADING**2) + SIDE)
    return correlation, total(unexplained / scale) / total(strength / scale), texture


def smoothed(pictures: Array, deviation: float, side: int | None = None) -> Array:
    """Blurred by so many of the result's pixels, and shrunk to `side`."""
    blur = _blur(pictures.shape[-1], side or pictures.shape[-1], deviation)
    return np.asarray(blur @ pictures @ blur.T)


@cache
def _blur(old: int, new: int, deviation: float) -> Array:
    apart = (_places(new)[:, None] - _places(old)) * new / deviation
    weights = np.exp(-np.square(apart) / 2) * (np.abs(apart) < 4)
    return np.asarray(weights / weights.sum(1, keepdims=True), np.float32)


def _places(side: int) -> Array:
    return (np.arange(side, dtype=np.float32) + 0.5) / side - 0.5


@cache
def _grid(side: int) -> Array:
    """(3, side, side): each pixel's row and column from -0.5 to 0.5, and ones."""
    down, across = np.meshgrid(_places(side), _places(side), indexing="ij")
    return np.stack([down, across, np.ones_like(down)])


def _alignment(pairs: Array) -> Array:
    """(pairs, 2, 3): the affine move from each first to its second, by Lucas and Kanade's steps."""
    moves = np.zeros((len(pairs), 2, 3), np.float32)
    for side, steps in _STEPS.items():
        small = smoothed(pairs, 1, side)
        small -= smoothed(small, side / 4)
        small /= small.std((2, 3), keepdims=True) + 1e-3
        for _ in range(steps):
            (first, second), inside = _laid(small, moves)
            slopes = np.stack(np.gradient((first + second) * (side / 2), axis=(1, 2)), 1)
            effects = (slopes[:, :, None] * _grid(side)).reshape(-1, 6, side, side)
            moves += _fit(effects, first - second, inside).reshape(-1, 2, 3)
            moves = moves.clip(-_FARTHEST, _FARTHEST)
    return moves


def _laid(pairs: Array, moves: Array) -> tuple[tuple[Array, Array], Array]:
    """Each first, its second moved onto it, and where they overlap, less a margin."""
    count, side = len(pairs), pairs.shape[-1]
    grid = _grid(side).reshape(3, -1)
    places = (moves + np.eye(2, 3, dtype=np.float32)) @ grid
    inside = np.maximum(np.abs(places), np.abs(grid[:2])).max(1) < 0.46
    places = ((places + 0.5) * side - 0.5).clip(0, side - 1.001)
    whole = np.floor(places)
    down, across = (places - whole).swapaxes(0, 1)
    at = (whole[:, 0] * side + whole[:, 1]).astype(np.intp) + side**2 * np.arange(count)[:, None]
    values = pairs[:, 1].ravel()
    upper, lower = (
        values[skip:].take(at) * (1 - across) + values[skip + 1 :].take(at) * across
        for skip in (0, side)
    )
    moved = upper + (lower - upper) * down
    return (pairs[:, 0], moved.reshape(-1, side, side)), inside.reshape(-1, side, side)


def _fit(parts: Array, wanted: Array, inside: Array) -> Array:
    """The weights of the parts whose sum comes closest to `wanted`."""
    count, kinds = parts.shape[:2]
    rows = (parts * inside[:, None]).reshape(count, kinds, -1)
    products = rows @ rows.swapaxes(1, 2) + 1e-2 * np.eye(kinds)
    return np.linalg.solve(products, rows @ wanted.reshape(count, -1, 1))[..., 0].astype(np.float32)


def _gap(first: Array, second: Array, inside: Array) -> Array:
    """How far a pixel of either lies, at most, outside the range of the nine at it in the other."""
    gaps = [
        np.maximum(one - _highest_near(other), -_highest_near(-other) - one)
        for one, other in ((first, second), (second, first))
    ]
    return np.asarray((np.maximum(*gaps) * inside)[:, 1:-1, 1:-1].max((1, 2)))


def _highest_near(pictures: Array) -> Array:
    highest = pictures.copy()
    rows = np.maximum(np.maximum(pictures[:, :-2], pictures[:, 2:]), pictures[:, 1:-1])
    highest[:, 1:-1, 1:-1] = np.maximum(np.maximum(rows[..., :-2], rows[..., 2:]), rows[..., 1:-1])
    return highest
