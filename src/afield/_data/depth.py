"""Bringing 16-bit and float pixels to 8 bits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = NDArray[Any]  # height × width, or height × width × 3 or 4, of any type of number
Span = tuple[float, float]  # the values that become black and white
_STRAY_SHARE = 1e-4  # of the pixels at either end, which may be hot or dead
_NO_DATA = 1e30  # float rasters mark holes with the largest number there is
_LEAST_FILL = 0.25


def span_of(values: Values) -> Span:
    """The darkest and the brightest value, stray pixels aside."""
    colours = _real(values[..., :3] if values.ndim == 3 else values)
    flat = colours.ravel()
    strays = int(flat.size * _STRAY_SHARE) + (3 if flat.size >= 256 else 0)
    low, high = np.partition(flat, (strays, -strays - 1))[[strays, -strays - 1]]
    return float(low), float(high)


def usual_span(span: Span, least: int = 1) -> Span:
    """The smallest range of 1, 8, 12 or 16 bits that holds it, so 12-bit scans are not black."""
    low = min(span[0], 0)
    peak = span[1] - low
    return low, low + next((top for top in (least, 255, 4095, 65535) if peak <= top), peak)


def common_span(spans: Sequence[Span]) -> Span:
    """One scale for a data set: the usual one, unless the images would use little of it."""
    lows, highs = np.transpose(spans)
    low = float(np.quantile(lows, 0.02, method="lower"))
    high = float(np.quantile(highs, 0.98, method="higher"))
    usual = usual_span((low, high))
    return (low, high) if 0 < high - low < _LEAST_FILL * (usual[1] - usual[0]) else usual


def to_8_bits(values: Values, span: Span | None) -> NDArray[np.uint8]:
    """With no `span`, the image's own values choose one."""
    if values.dtype == np.uint8:
        return values
    low, high = span or usual_span(span_of(values), 1 if values.dtype.kind in "fb" else 255)
    scaled = _real(values).clip(low, high)
    scaled -= low
    scaled *= 255 / (high - low)
    if values.ndim == 3 and values.shape[2] == 4:
        scaled[..., 3] = (_real(values[..., 3]) * (255 / opaque(values))).clip(0, 255)
    return scaled.round().astype(np.uint8)


def opaque(values: Values) -> float:
    """The alpha value that hides what lies behind."""
    return float(np.iinfo(values.dtype).max) if values.dtype.kind in "iu" else 1.0


def _real(values: Values) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        real = values.astype(np.float32)
    if values.dtype.kind == "f":
        real[~(np.abs(real) < _NO_DATA)] = 0
    return real
