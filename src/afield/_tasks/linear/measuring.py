"""Scores of tags or numbers, with an interval that allows for groups and for the draw."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from afield._arrays import Array
from afield._evaluation.resampling import interval
from afield._labels.samples import Sample
from afield._labels.worth import FEWEST_LABELS, worth_of
from afield._predict.predictor import Outputs
from afield._store.dataset import Item
from afield._store.model import FittedModel
from afield._tasks.base import Scorer
from afield._tasks.linear.scheme import Held, Scheme


class Measured(NamedTuple):
    held: Held
    items: list[Item]
    scores: dict[str, Any]
    score: float
    how: str

    def figure(self) -> dict[str, Any]:
        """What `metrics.json` has under `measured`."""
        own = {key: self.scores[key] for key in ("constant", "images")} | self.scores["interval"]
        return {"score": self.score, **own, "how": self.how, "skipped": self.held.skipped}


def measured_on(
    scheme: Scheme, model: FittedModel, sample: Sample, outputs: Outputs
) -> Measured | None:
    """`outputs` are for the sample's images, from heads that had not learnt them."""
    learnt = model.learnt_among(item.digest for item in sample.items)
    if sample.labelled < FEWEST_LABELS and (sample.kind != "all" or learnt or not sample.labelled):
        return None
    is_whole = sample.kind == "all" and 2 * len(learnt) < len(sample.items)
    how = "all" if is_whole else "cross-validation" if learnt else "sample"
    return scored(scheme, model.card.classes, sample.items, outputs, how, worth_of(sample, learnt))


def scored(
    scheme: Scheme,
    names: Sequence[str],
    items: Sequence[Item],
    outputs: Outputs,
    how: str,
    worth: float = 1,
) -> Measured:
    """An image with no label was skipped."""
    rows = [row for row, item in enumerate(items) if item.label is not None]
    held = Held(outputs, scheme.truths([item.label for item in items], names)).only(np.array(rows))
    held, kept = held._replace(skipped=len(items) - len(rows)), [items[row] for row in rows]
    groups = np.array([item.group or item.digest for item in kept])
    score, low, high = interval(_on_rows(scheme, held), groups, scheme.is_share, worth)
    low, high = scheme.bounded(low, high, held)
    scores = {"images": len(rows), **scheme.scores(held, names)}
    scores |= {"interval": {"low": low, "high": high}}
    domains = np.array([item.domain for item in kept])
    parts = {name: held.only(domains == name) for name in dict.fromkeys(domains.tolist())}
    scores["domains"] = {
        name: {"images": len(own.truths), **scheme.scores(own, names)}
        for name, own in parts.items()
    }
    return Measured(held, kept, scores, score, how)


def scorer(scheme: Scheme, names: Sequence[str], items: Sequence[Item], outputs: Outputs) -> Scorer:
    held = Held(outputs, scheme.truths([item.label for item in items], names))
    per_class = {}
    for n in np.flatnonzero((held.truths == 1).any(0)).tolist() if len(names) > 1 else ():
        columns = {name: own[:, [n]] for name, own in outputs.items() if own.ndim == 2}
        own = _on_rows(scheme, Held(columns, held.truths[:, [n]]))
        per_class[names[n]] = np.flatnonzero(~np.isnan(held.truths[:, n])), own
    answers, errors = scheme.texts(outputs, names), scheme.errors(held)
    return Scorer(answers, errors, _on_rows(scheme, held), per_class)


def _on_rows(scheme: Scheme, held: Held) -> Callable[[Array], float]:
    return lambda rows: scheme.score(held.only(rows))
