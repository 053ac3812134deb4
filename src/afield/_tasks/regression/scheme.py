"""Fitting and scoring numbers. Intervals are conformal: a quantile of errors on unseen images."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from afield._arrays import Array, thinned
from afield._labels.posterior import censored
from afield._labels.worth import FEWEST_LABELS
from afield._linear import Linear
from afield._predict.predictor import Outputs
from afield._report.wording import percent
from afield._store.card import Card, ValueRule
from afield._store.dataset import Dataset
from afield._store.model import FittedModel
from afield._tasks.linear.scheme import Held, Scheme, corrected, narrow, rescaled
from afield._tasks.regression.model import Regressor, rule_of
from afield._tasks.regression.reading import spelt

_COVERAGE, _NO_LIMIT = 0.9, 1e9
_PILE = 0.1  # of the labels, which show by sharing the lowest or highest value that it is a limit
_NOISE = 0.7  # of a label, in deviations of the values
_DEVIATIONS = (1.4, 14.0, 0.8)  # of an output as labels may change it, in units of that noise
_UNKNOWN = 2.0  # the least margin where the level is not known, in deviations of the values
_MOST_DOTS = 500
_BASES = {
    "sources": "Its 90% intervals come from its errors on the sources, and hold for such images.",
    "labels": (
        "Its intervals come from its errors on labels that are not known to be random, so they may"
        " hold less often than nine times in ten."
    ),
    "random labels": "Its 90% intervals come from its errors on those labels.",
    "none": (
        "The level of its values there is unknown: they may all be too high or too low, though"
        " their order often holds. Every answer is marked unsure until ten labels have set it."
    ),
}


class ValueScheme(Scheme):
    model, title, constant_is = Regressor, "mean error", "Always answering their median"
    is_share = False

    def truths(self, labels: Sequence[str | None], names: Sequence[str]) -> Array:
        return np.array([float(label or "nan") for label in labels]).reshape(-1, 1)

    def calibrated(
        self, model: FittedModel, dataset: Dataset, scores: Array, truths: Array, unseen: Array
    ) -> FittedModel:
        every = self.truths([item.label for item in dataset.train], ())
        scale, (lowest, highest) = max(float(every.std()), 1e-12), _limits(every)
        unit, middle = _NOISE * scale, every.mean()
        loss = censored((lowest - middle) / unit, (highest - middle) / unit)
        head, outputs = rescaled(model.head, scores, (truths - middle) / unit, loss)
        head = narrow(Linear(unit * head.weight, unit * head.bias + middle))
        errors = np.abs((unit * outputs + middle).clip(lowest, highest) - truths)[unseen, 0]
        margin = _margin(errors, 0) if len(errors) >= FEWEST_LABELS else _UNKNOWN * scale
        rule = ValueRule(
            scale=scale, lowest=lowest, highest=highest, margin=margin, basis="sources"
        )
        return model._replace(head=head).updated(values=rule)

    def moved(self, model: FittedModel, rows: Array, home: Array) -> tuple[FittedModel, str]:
        rule, offset = rule_of(model), (rows.mean(0) - home) @ model.head.weight
        margin = max(rule.margin, _UNKNOWN * rule.scale) + abs(offset.item())
        note = "The head is not moved, since only labels can tell a shift from other values."
        return _with(model, margin=margin, basis="none"), note

    def taught(self, start: FittedModel, rows: Array, truths: Array, say: float) -> FittedModel:
        rule = rule_of(start)
        lowest = rule.lowest if np.nanmin(truths) >= rule.lowest else -_NO_LIMIT
        highest = rule.highest if np.nanmax(truths) <= rule.highest else _NO_LIMIT
        unit = _NOISE * max(rule.scale, float(np.nanstd(truths)))
        usual = Linear(*(own.astype(float) / unit for own in start.head))
        loss, deviations = censored(lowest / unit, highest / unit), say**0.5 * np.array(_DEVIATIONS)
        head = corrected(usual, rows, truths / unit, loss, deviations)
        head = narrow(Linear(*(unit * own for own in head)))
        return _with(start._replace(head=head), lowest=lowest, highest=highest)

    def with_margin(self, model: FittedModel, held: Held, is_random: bool) -> FittedModel:
        rule, count = rule_of(model), len(held.truths)
        if count >= FEWEST_LABELS:
            # Skipped images count as the worst, so too many of them leave the margin unknown.
            is_proven = is_random and _rank(count + held.skipped) <= count
            margin = _margin(self.errors(held), held.skipped)
            return _with(model, margin=margin, basis="random labels" if is_proven else "labels")
        if model.site and len(model.site.learnt) < FEWEST_LABELS and rule.basis != "sources":
            return _with(model, margin=max(rule.margin, _UNKNOWN * rule.scale), basis="none")
        return _with(model, basis="labels") if rule.basis == "random labels" else model

    def doubt(self, outputs: Outputs) -> Array:
        return np.ones(len(outputs["value"]), np.float32)

    def errors(self, held: Held) -> Array:
        return np.asarray(np.abs(held.outputs["value"] - held.truths[:, 0]))

    def score(self, held: Held) -> float:
        return float(self.errors(held).mean())

    def bounded(self, low: float, high: float, held: Held) -> tuple[float, float]:
        """A skipped image may have no error, or the largest that was seen."""
        answered, worst = (
            len(held.truths) / (len(held.truths) + held.skipped),
            self.errors(held).max(),
        )
        return max(low * answered, 0), float(high * answered + (1 - answered) * max(worst, high))

    def scores(self, held: Held, names: Sequence[str]) -> dict[str, Any]:
        values, truths = held.outputs["value"].astype(float), held.truths[:, 0]
        squares, slack = float(np.square(values - truths).mean()), 1e-6 * np.abs(truths)
        inside = (held.outputs["low"] <= truths + slack) & (truths - slack <= held.outputs["high"])
        return {
            "mae": self.score(held),
            "rmse": math.sqrt(squares),
            "r2": 1 - squares / float(truths.var()) if np.ptp(truths) else None,
            "spearman": _spearman(values, truths),
            "bias": float((values - truths).mean()),
            "coverage": float(inside.mean()),
            "constant": float(np.abs(truths - np.median(truths)).mean()),
        }

    def texts(self, outputs: Outputs, names: Sequence[str]) -> list[str]:
        return [self.shown(value) for value in outputs["value"].tolist()]

    def usual(self, outputs: Outputs) -> Array:
        return np.asarray(outputs["value"].mean(keepdims=True))

    def shown(self, score: float) -> str:
        return spelt(score, max(3, len(f"{abs(score):.0f}")))

    def charts(self, held: Held, names: Sequence[str]) -> list[dict[str, Any]]:
        pairs = thinned(np.column_stack([held.truths, held.outputs["value"]]), _MOST_DOTS)
        low, high = float(pairs.min()), float(pairs.max())
        places = 100 * (pairs - low) / (high - low or 1)
        return [
            {
                "title": "Predicted against true",
                "caption": "A dot on the dashed line is exactly right.",
                "across": (self.shown(low), "true", self.shown(high)),
                "up": (self.shown(low), "predicted", self.shown(high)),
                "dots": (places * [1, -1] + [0, 100]).round(1).tolist(),
                "guide": (100, 0),
            }
        ]

    def tables(self, groups: dict[str, dict[str, Any]]) -> list[list[list[str]]]:
        header = ["", "images", "mean error", "of the median", "RMSE", "bias", "R²", "Spearman"]
        rows = [
            [
                *(name, f"{own['images']:,}"),
                *(self.shown(own[key]) for key in ("mae", "constant", "rmse", "bias")),
                *("-" if own[key] is None else f"{own[key]:.2f}" for key in ("r2", "spearman")),
                percent(own["coverage"], 0),
            ]
            for name, own in groups.items()
        ]
        return [[[*header, "in the interval"], *rows]]

    def remarks(self, card: Card) -> list[str]:
        assert card.values
        reach = f" They reach {self.shown(card.values.margin)} either way."
        return [_BASES[card.values.basis] + reach * (card.values.basis != "none")]

    def moves(self, usual: Mapping[str, float], now: Mapping[str, float]) -> list[str]:
        before = f", where {self.shown(*usual.values())} is usual" if usual else ""
        return [f"The mean answer is {self.shown(*now.values())}{before}."]


def _with(model: FittedModel, **changes: object) -> FittedModel:
    return model.updated(values=rule_of(model).model_copy(update=changes))


def _limits(values: Array) -> tuple[float, float]:
    """Where many values pile up. Those that are never negative also end at 0."""
    lowest, highest = float(values.min()), float(values.max())
    piles = [
        (values == end).mean() >= _PILE and (values == end).sum() > 2 for end in (lowest, highest)
    ]
    return lowest if piles[0] else 0.0 if lowest >= 0 else -_NO_LIMIT, highest if piles[
        1
    ] else _NO_LIMIT


def _rank(count: int) -> int:
    """Of the error among so many that the next one stays within, nine times in ten."""
    return math.ceil((count + 1) * _COVERAGE - 1e-9)


def _margin(errors: Array, skipped: int) -> float:
    return float(np.sort(errors)[min(_rank(len(errors) + skipped), len(errors)) - 1])


def _spearman(values: Array, truths: Array) -> float | None:
    from scipy import stats

    return float(stats.spearmanr(values, truths)[0]) if np.ptp(values) and np.ptp(truths) else None


SCHEME = ValueScheme()
