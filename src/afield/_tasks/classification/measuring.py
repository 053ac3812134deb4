"""Scoring one site on its random sample, by predictions that no label had a part in."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from afield._encoders.features import Features
from afield._evaluation.scores import Scores, scores_of
from afield._labels.samples import Sample, sample_at
from afield._labels.store import LabelStore
from afield._labels.worth import FEWEST_LABELS, worth_of
from afield._store.dataset import Item
from afield._store.model import FittedModel
from afield._tasks.classification.decisions import decide

_FEWEST_OF_THE_WORST = 3

Predictions = Mapping[str, tuple[int, float]]  # by digest: an index into the labels, and confidence
Predict = Callable[[list[Item]], Predictions]


class Measured(NamedTuple):
    scores: Scores
    how: str

    def figure(self) -> dict[str, Any]:
        """What `metrics.json` has under `measured`."""
        scores = self.scores
        figure = {"accuracy": scores["accuracy"], **scores["interval"], "images": scores["images"]}
        figure |= {"how": self.how, "skipped": scores.get("skipped_images", 0)}
        figure["commonest"] = scores["commonest"]
        classes = {k: v for k, v in scores["per_class"].items() if v["images"]}
        enough = [k for k, v in classes.items() if v["images"] >= _FEWEST_OF_THE_WORST] or classes
        if len(classes) > 1:
            own = classes[name := min(enough, key=lambda name: classes[name]["recall"])]
            figure["worst"] = {"name": name, "recall": own["recall"], **own["intervals"]["recall"]}
        return figure


def predicting(model: FittedModel, features: Features, known: Predictions) -> Predict:
    """An image that can no longer be read gets none."""

    def predict(items: list[Item]) -> Predictions:
        rest = {item.digest: item for item in items if item.digest not in known}
        gone = features.preload({digest: item.path for digest, item in rest.items()})
        readable = [item for digest, item in rest.items() if digest not in gone]
        label, confidence, *_ = decide(model, model.neck.rows(features.of(readable)))
        pairs = zip(label.tolist(), confidence.tolist(), strict=True)
        return {**known, **dict(zip((item.digest for item in readable), pairs, strict=True))}

    return predict


def measure(
    model: FittedModel, store: LabelStore, sites: list[str], predict: Predict, to_score: bool = True
) -> Measured | None:
    """A learnt image counts by the prediction that its label records, and not at all without."""
    sample, names = Sample([], [], "all"), model.card.labels
    for items, weights, kind in (sample_at(store, site, to_score) for site in sites):
        kind = sample.kind if kind == "all" else kind
        sample = Sample(sample.items + items, sample.weights + weights, kind)
    learnt = model.learnt_among(item.digest for item in sample.items)
    found = dict(predict([item for item in sample.items if item.digest not in learnt]))
    for digest in learnt:
        found.pop(digest, None)
        if (own := store.labels.get(digest)) and own.prediction and own.prediction[0] in names:
            found[digest] = names.index(own.prediction[0]), own.prediction[1]
    sample = sample.only(found)
    if sample.labelled < (
        1 if sample.kind == "all" and len(learnt) < FEWEST_LABELS else FEWEST_LABELS
    ):
        return None
    predicted, confidence = map(
        np.array, zip(*(found[i.digest] for i in sample.items), strict=True)
    )
    worth = worth_of(sample, learnt)
    scores = scores_of(model.card, sample.items, predicted, confidence, worth, sample.weights)
    folded = sum(item.digest in learnt for item in sample.items)
    is_whole = sample.kind == "all" and 2 * folded < len(sample.items)
    how = "all" if is_whole else "cross-validation" if folded else "sample"
    return Measured(scores, how) if scores["images"] else None
