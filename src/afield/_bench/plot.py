"""Results as a picture: a dot for each row, or lines where the rows sweep one setting."""

import io
import math
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import matplotlib
from matplotlib.figure import Figure

from afield._bench.fonts import make_legible
from afield._bench.recipe import Row
from afield._bench.results import Results
from afield._bench.tables import label, one_line
from afield._tasks.table import METRIC_TITLES, PLAIN_METRICS

_PANELS_ACROSS = 5
_MEASURED, _PUBLISHED = "#1f5fa8", "#777777"


class Sweep(NamedTuple):
    setting: str
    curves: dict[str, list[tuple[float, int]]]  # method -> (value, the row's index), in order
    levels: list[int]  # rows that have no such setting


def as_png(results: Results, rows: Sequence[Row]) -> bytes:
    picture = io.BytesIO()
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw(results, rows).savefig(picture, format="png", dpi=120)
    return picture.getvalue()


def draw(results: Results, rows: Sequence[Row]) -> Figure:
    sweep = find_sweep(rows)
    figure = _lines(results, sweep) if sweep else _dots(results)
    width = int(10 * figure.get_figwidth())
    figure.suptitle(textwrap.fill(one_line(results.title), width))
    make_legible(figure)
    return figure


def find_sweep(rows: Sequence[Row]) -> Sweep | None:
    """A sweep is where each method's rows differ in one number alone, and all in the same one."""
    by_method = defaultdict(list)
    for index, row in enumerate(rows):
        by_method[row.method].append(index)
    curves, names = {}, set()
    for method, indices in by_method.items():
        if len(indices) == 1:
            continue
        own = [rows[index].settings for index in indices]
        varying = [k for k in set().union(*own) if any(s.get(k) != own[0].get(k) for s in own)]
        if len(varying) != 1 or len({rows[index].recipe for index in indices}) > 1:
            return None
        if any(type(settings.get(varying[0])) not in (int, float) for settings in own):
            return None
        names.add(varying[0].partition(".")[2])
        curves[method] = sorted(zip((s[varying[0]] for s in own), indices, strict=True))
    levels = [indices[0] for indices in by_method.values() if len(indices) == 1]
    return Sweep(names.pop(), curves, levels) if len(names) == 1 else None


def _with_unit(metric: str) -> str:
    return METRIC_TITLES[metric] + " (%)" * (metric not in PLAIN_METRICS)


def _dots(results: Results) -> Figure:
    first, *others = results.lines
    panels = [(first, column) for column in range(len(results.columns))]
    panels += [(metric, len(results.columns) - 1) for metric in others]
    labels = list(dict.fromkeys(label(line) for own in results.lines.values() for line in own))
    down = math.ceil(len(panels) / _PANELS_ACROSS)
    across = math.ceil(len(panels) / down)
    size = (max(2.2 + 2.3 * across, 6.5), min(0.5 + down * (1.0 + 0.28 * len(labels)), 100))
    figure = Figure(size, layout="constrained")
    grid = figure.subplots(down, across, sharey=True, squeeze=False).ravel()
    for axes, (metric, column) in zip(grid, panels, strict=False):
        for line in results.lines[metric]:
            score, place = line.scores[column], labels.index(label(line))
            if score.mean is not None:
                axes.errorbar(
                    score.mean,
                    place,
                    xerr=score.deviation,
                    marker="D" if line.source else "o",
                    color=_PUBLISHED if line.source else _MEASURED,
                    fillstyle="none" if line.source or score.found < score.expected else "full",
                    capsize=3,
                )
            elif score.expected:
                at = axes.get_yaxis_transform()
                axes.text(0.5, place, "missing", transform=at, ha="center", va="center", alpha=0.5)
        axes.set_title(_short(results.columns[column]), fontsize="medium")
        axes.set_xlabel(_with_unit(metric))
        axes.set_yticks(range(len(labels)), [_short(text) for text in labels])
        axes.set_ylim(len(labels) - 0.5, -0.5)
        axes.margins(x=0.12)
        axes.grid(alpha=0.25)
    for axes in grid[len(panels) :]:
        axes.set_visible(False)
    return figure


def _lines(results: Results, sweep: Sweep) -> Figure:
    figure = Figure((max(1.5 + 3.4 * len(results.lines), 6.5), 3.8), layout="constrained")
    grid = figure.subplots(1, len(results.lines), squeeze=False).ravel()
    legend = {}
    for axes, (metric, lines) in zip(grid, results.lines.items(), strict=True):
        for place, (method, points) in enumerate(sweep.curves.items()):
            scores = [lines[index].scores[-1] for _, index in points]
            legend[method] = axes.errorbar(
                [value for value, _ in points],
                [math.nan if score.mean is None else score.mean for score in scores],
                yerr=[score.deviation or math.nan for score in scores],
                marker="o",
                capsize=3,
                color=f"C{place}",
            )
        levels = [*sweep.levels, *range(results.rows, len(lines))]
        for place, line in enumerate((lines[index] for index in levels), len(sweep.curves)):
            if (mean := line.scores[-1].mean) is not None:
                style = ":" if line.source else "--"
                legend[label(line)] = axes.axhline(mean, linestyle=style, color=f"C{place}")
        values = [value for points in sweep.curves.values() for value, _ in points]
        if 0 < 100 * min(values) <= max(values):
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter("{x:g}")
        axes.set(xlabel=sweep.setting, ylabel=_with_unit(metric))
        axes.set_title(_short(results.columns[-1]), fontsize="medium")
        axes.grid(alpha=0.25)
    figure.legend(legend.values(), map(_short, legend), loc="outside right center")
    return figure


def _short(text: str) -> str:
    """Cut in the middle, so that the mark of a published figure stays."""
    text = one_line(text)
    return text if len(text) <= 40 else f"{text[:24]}…{text[-15:]}"
