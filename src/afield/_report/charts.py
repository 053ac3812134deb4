"""Charts as coordinates from 0 to 100, which the page draws as SVG so that text stays text."""

import colorsys
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from afield._store.metrics import Kept, Missed, TradeOff

# Okabe and Ito's colours, which the colour-blind can tell apart.
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#b8a800")
_MOST_POINTS, _MOST_NAMED, _BINS = 100, 12, 10


class Curve(NamedTuple):
    name: str
    points: str
    low: float
    high: float


class Coverage(NamedTuple):
    dots: list[tuple[float, float, Kept]]
    line: str
    band: str
    floor: float  # the accuracy at the bottom edge


class Misses(NamedTuple):
    of: str | None
    dots: list[tuple[float, float, Missed]]
    line: str
    band: str
    top: float  # the rate at the top edge
    right: float  # the share at the right edge


class Scatter(NamedTuple):
    title: str
    dots: list[tuple[float, float, str, str]]  # x, y, colour, name
    legend: list[tuple[str, str]]
    unnamed: int


def colour(index: int) -> str:
    if index < len(_COLOURS):
        return _COLOURS[index]
    channels = colorsys.hls_to_rgb(index * 0.618 % 1, 0.3 + 0.15 * (index % 3), 0.6)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()


def curves(history: Sequence[dict[str, float]]) -> list[Curve]:
    """One for each logged value, averaged over stretches of steps."""
    found = []
    for name in dict.fromkeys(name for row in history for name in row if name != "step"):
        pairs = np.array([(row["step"], row[name]) for row in history if name in row], dtype=float)
        parts = np.array_split(
            np.nan_to_num(pairs).clip(-1e30, 1e30), min(len(pairs), _MOST_POINTS)
        )
        steps, values = np.array([part.mean(0) for part in parts]).T
        xs, ys = 100 * steps / max(steps.max(), history[-1]["step"], 1), 100 - spread(values)
        points = _joined(zip(xs, ys, strict=True))
        found.append(Curve(name, points, values.min(), values.max()))
    return found


def reliability(confidence: Sequence[float], right: Sequence[bool]) -> list[tuple[float, ...]]:
    """The mean confidence, the accuracy and the number of images in each band of confidence."""
    sure, hits = np.array(confidence), np.array(right)
    bands = np.minimum(sure * _BINS, _BINS - 1).astype(int)
    masks = [bands == band for band in np.unique(bands)]
    return [(sure[mask].mean(), hits[mask].mean(), int(mask.sum())) for mask in masks]


def coverage(points: Sequence[Kept]) -> Coverage:
    floor = min(math.floor(10 * min(point.low for point in points)), 9) / 10

    def place(point: Kept, accuracy: float) -> tuple[float, float]:
        return round(100 * point.kept, 1), round(100 * (1 - accuracy) / (1 - floor), 1)

    line = [place(point, point.accuracy) for point in points]
    band = [place(p, p.high) for p in points] + [place(p, p.low) for p in reversed(points)]
    dots = [(x, y, point) for (x, y), point in zip(line, points, strict=True)]
    return Coverage(dots, _joined(line), _joined(band), floor)


def trade_off(found: TradeOff) -> Misses:
    points = found.points
    top = max(math.ceil(10 * max(point.high for point in points)), 1) / 10
    right = max(math.ceil(10 * max(point.review for point in points)), 1) / 10

    def place(point: Missed, rate: float) -> tuple[float, float]:
        return round(100 * point.review / right, 1), round(100 * (1 - rate / top), 1)

    line = [place(point, point.missed) for point in points]
    band = [place(p, p.high) for p in points] + [place(p, p.low) for p in reversed(points)]
    dots = [(x, y, point) for (x, y), point in zip(line, points, strict=True)]
    return Misses(found.of, dots, _joined(line), _joined(band), top, right)


def scatter(title: str, places: NDArray[np.float64], names: Sequence[str]) -> Scatter:
    colours = {name: colour(rank) for rank, (name, _) in enumerate(Counter(names).most_common())}
    dots = [(x, y, colours[name], name) for (x, y), name in zip(places, names, strict=True)]
    legend = list(colours.items())
    return Scatter(title, dots, legend[:_MOST_NAMED], len(legend[_MOST_NAMED:]))


def _joined(places: Iterable[tuple[float, float]]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in places)


def spread(values: NDArray[np.float64]) -> NDArray[np.float64]:
    span = np.ptp(values)
    return 3 + 94 * (values - values.min()) / span if span else np.full(len(values), 50.0)
