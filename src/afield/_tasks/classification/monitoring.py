"""What to expect of a classifier on a batch that `watch` is given."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from afield._arrays import Array
from afield._evaluation.estimate import despite_labels, estimate_accuracy, verdict_on
from afield._store.card import Card
from afield._store.model import FittedModel
from afield._tasks.base import Batch
from afield._tasks.classification.decisions import decide
from afield._tasks.watching import Answers, Seen, judge_batches


def watch(
    model: FittedModel, batches: Iterable[Batch], site: str | None, metrics: Mapping[str, Any]
) -> dict[str, Any]:
    named, answers = partial(_by_label, model.card), partial(_answers, model, metrics)
    return judge_batches(model, batches, site, named, answers)


def _answers(model: FittedModel, metrics: Mapping[str, Any], seen: Seen) -> Answers:
    head, labels, notes = seen.head, model.card.labels, []
    card, predictions = head.card, decide(model, seen.rows).label
    logits = head.logits(seen.distinct)
    estimate = estimate_accuracy(card, model.state.statistics, seen.distinct, logits)
    if head.site and head.site.learnt:
        estimate = despite_labels(estimate)
    measured = metrics.get(card.site, {}).get("measured") or (card.measured and dict(card.measured))
    if measured and seen.is_like_its_site:
        figure = {key: measured[key] for key in ("accuracy", "low", "high")}
        estimate = figure | {"doubts": [], "signals": {}}
        notes.append(
            f"The figure is measured on {measured['images']:,} labels of {card.site}, which this"
            " batch is like."
        )
    if seen.is_mostly_unfamiliar:
        doubt = "Most of the images are like none that the model knows."
        estimate |= {"low": 0.0, "doubts": [*estimate["doubts"], doubt]}
    shares = np.bincount(predictions, minlength=len(labels)) / len(predictions)
    figures = {
        "estimate": estimate,
        "verdict": verdict_on(estimate),
        "answered": _by_label(card, shares),
        "expected": _by_label(card, seen.usual),
    }
    return Answers([labels[index] for index in predictions], figures, notes)


def _by_label(card: Card, proportions: Array) -> dict[str, float]:
    """Nothing, if they are from before the model gained a class."""
    fits = len(proportions) == len(card.labels)
    return dict(zip(card.labels, proportions.tolist(), strict=True)) if fits else {}
