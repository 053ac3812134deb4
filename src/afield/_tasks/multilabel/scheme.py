"""Fitting and scoring tags. Each has a probability of its own, and a threshold at each site."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from scipy import special

from afield._arrays import Array
from afield._labels.posterior import logistic
from afield._linear import Linear
from afield._predict.predictor import Outputs
from afield._report.wording import percent
from afield._store.card import Card
from afield._store.dataset import Dataset
from afield._store.model import FittedModel
from afield._tasks.linear.scheme import Held, Scheme, corrected, narrow, rescaled
from afield._tasks.multilabel.model import Tagger
from afield._tasks.multilabel.reading import DOUBT, parts_of, spelt

# An offset that comes wholly from a tag's frequency is at most the gap between the images with and
# without it. Taking out half thus moves neither kind past the middle, whatever the cause.
_OF_THE_OFFSET = 0.5
_SOFTER = 0.5  # on the logits at a new site, where a head is always too sure
_DEVIATIONS = (3.0, 1.0, 0.5)  # of a logit, as labels may change it
# The best threshold is half the F1 that it gives (Lipton et al., 2014). The floor keeps a tag that
# a site lacks from being given to its least unlikely images.
_THRESHOLDS = np.linspace(0.25, 0.5, 11)
_MOST_CHARTS, _MOST_POINTS = 24, 60


class TagScheme(Scheme):
    model, title, constant_is = Tagger, "macro F1", "Giving every tag to every image"
    is_share = True

    def truths(self, labels: Sequence[str | None], names: Sequence[str]) -> Array:
        index_of = {name: index for index, name in enumerate(names)}
        truths = np.zeros((len(labels), len(names)), np.float32)
        for row, label in zip(truths, labels, strict=True):
            row[:] = np.nan if label is None else 0
            for part in parts_of(label) if label else ():
                if (index := index_of.get(part.removesuffix(DOUBT))) is not None:
                    row[index] = np.nan if part.endswith(DOUBT) else 1
        return truths

    def calibrated(
        self, model: FittedModel, dataset: Dataset, scores: Array, truths: Array, unseen: Array
    ) -> FittedModel:
        head, logits = rescaled(model.head, scores, truths, logistic)
        return _with_thresholds(model, head, logits)

    def moved(self, model: FittedModel, rows: Array, home: Array) -> tuple[FittedModel, str]:
        weight, bias = model.head
        bias = bias - _OF_THE_OFFSET * (rows.mean(0) - home) @ weight
        head = narrow(Linear(_SOFTER * weight, _SOFTER * bias))
        note = "Half of the target's offset was taken out, and each tag's threshold was set anew."
        return _with_thresholds(model, head, head.logits(rows)), note

    def taught(self, start: FittedModel, rows: Array, truths: Array, say: float) -> FittedModel:
        head = corrected(start.head, rows, truths, logistic, say**0.5 * np.array(_DEVIATIONS))
        return _with_thresholds(start, head, head.logits(rows))

    def doubt(self, outputs: Outputs) -> Array:
        return np.asarray((outputs["probabilities"] * (1 - outputs["probabilities"])).mean(1))

    def errors(self, held: Held) -> Array:
        return np.asarray(np.nansum(np.square(held.outputs["probabilities"] - held.truths), 1))

    def score(self, held: Held) -> float:
        return _macro_f1(held.outputs["tags"], held.truths)

    def bounded(self, low: float, high: float, held: Held) -> tuple[float, float]:
        """A skipped image may be all wrong or all right."""
        answered = len(held.truths) / (len(held.truths) + held.skipped)
        return max(low * answered, 0), min(high * answered + 1 - answered, 1)

    def scores(self, held: Held, names: Sequence[str]) -> dict[str, Any]:
        hits, having, given = _counts(held.outputs["tags"], held.truths)
        per_class = {
            name: {
                "images": int(having[n]),
                "answered": int(given[n]),
                "precision": float(hits[n] / given[n]) if given[n] else None,
                "recall": float(hits[n] / having[n]) if having[n] else None,
                "f1": float(2 * hits[n] / (having[n] + given[n])),
                "average_precision": _average_precision(*_curve(held, n)) if having[n] else None,
            }
            for n, name in enumerate(names)
            if having[n] or given[n]
        }
        precisions = [own["average_precision"] for own in per_class.values() if own["images"]]
        return {
            "macro_f1": self.score(held),
            "map": fmean(precisions) if precisions else None,  # type: ignore[arg-type]
            "constant": _macro_f1(np.ones_like(held.truths), held.truths),
            "per_class": per_class,
        }

    def texts(self, outputs: Outputs, names: Sequence[str]) -> list[str]:
        return [spelt(names[n] for n, is_on in enumerate(row) if is_on) for row in outputs["tags"]]

    def usual(self, outputs: Outputs) -> Array:
        return np.asarray(outputs["tags"].mean(0))

    def shown(self, score: float) -> str:
        return percent(score, 0)

    def charts(self, held: Held, names: Sequence[str]) -> list[dict[str, Any]]:
        """Of the tags that have most images."""
        hits, having, given = _counts(held.outputs["tags"], held.truths)
        found = []
        for n in sorted(n for n in np.argsort(-having, kind="stable")[:_MOST_CHARTS] if having[n]):
            recall, precision = _curve(held, n)
            some = np.unique(np.linspace(0, len(recall) - 1, _MOST_POINTS).astype(int))
            found.append(
                {
                    "title": names[n],
                    "caption": "The dot is the threshold, and the dashed line is chance.",
                    "across": ("0%", "recall", "100%"),
                    "up": ("0%", "precision", "100%"),
                    "line": [_place(recall[row], precision[row]) for row in some],
                    "dots": [_place(hits[n] / having[n], hits[n] / given[n])] if given[n] else [],
                    "guide": [_place(0, precision[-1])[1]] * 2,
                }
            )
        return found

    def tables(self, groups: dict[str, dict[str, Any]]) -> list[list[list[str]]]:
        keys, last = ("macro_f1", "map", "constant"), [*groups.values()][-1]["per_class"]
        overall = [
            [n, f"{o['images']:,}", *(percent(o[k]) for k in keys)] for n, o in groups.items()
        ]
        shares = ("precision", "recall", "f1", "average_precision")
        by_tag = [
            [
                name,
                f"{own['images']:,}",
                f"{own['answered']:,}",
                *(percent(own[k], 0) for k in shares),
            ]
            for name, own in last.items()
        ]
        return [
            [["", "images", "macro F1", "mAP", "F1 of every tag always"], *overall],
            [
                [f"tag ({[*groups][-1]})", "images", "answered", "precision", "recall", "F1", "AP"],
                *by_tag,
            ],
        ]

    def remarks(self, card: Card) -> list[str]:
        return []

    def moves(self, usual: Mapping[str, float], now: Mapping[str, float]) -> list[str]:
        return []


def _with_thresholds(model: FittedModel, head: Linear, logits: Array) -> FittedModel:
    """Each tag's gives the highest F1 that its own probabilities expect."""
    probabilities = special.expit(logits)
    expected = [
        (probabilities * (given := probabilities >= threshold)).sum(0)
        / (probabilities.sum(0) + given.sum(0)).clip(min=1e-9)
        for threshold in _THRESHOLDS[::-1]
    ]
    thresholds = _THRESHOLDS[::-1][np.argmax(expected, 0)].round(3).tolist()
    return model._replace(head=head).updated(thresholds=thresholds)


def _counts(tags: Array, truths: Array) -> tuple[Array, Array, Array]:
    """For each tag: the hits, the images that have it, and those that were given it."""
    has, is_given = truths == 1, (tags > 0) & ~np.isnan(truths)
    return (has & is_given).sum(0), has.sum(0), is_given.sum(0)


def _macro_f1(tags: Array, truths: Array) -> float:
    """Over the tags that some image has or was given."""
    hits, having, given = _counts(tags, truths)
    met = having + given > 0
    return float((2 * hits[met] / (having + given)[met]).mean()) if met.any() else 1.0


def _curve(held: Held, column: int) -> tuple[Array, Array]:
    """Recall and precision at each distinct probability, from the highest."""
    known = ~np.isnan(held.truths[:, column])
    probabilities, truths = held.outputs["probabilities"][known, column], held.truths[known, column]
    order = np.argsort(-probabilities, kind="stable")
    ends = np.flatnonzero(np.diff(probabilities[order], append=-1))
    hits = truths[order].cumsum(dtype=float)[ends]
    return hits / hits[-1], hits / (ends + 1)


def _average_precision(recall: Array, precision: Array) -> float:
    return min(float(np.diff(recall, prepend=0) @ precision), 1.0)


def _place(across: Any, up: Any) -> tuple[float, float]:
    return round(100 * float(across), 1), round(100 - 100 * float(up), 1)


SCHEME = TagScheme()
