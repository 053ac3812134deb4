"""A classifier's accuracy on any part of some images, for `compare`."""

import numpy as np

from afield._evaluation.scores import Named
from afield._names import finder_among
from afield._predict.predictor import Outputs
from afield._store.dataset import Item
from afield._tasks.base import Scorer


def scorer(labels: list[str], items: list[Item], outputs: Outputs) -> Scorer:
    """By the names, since two models may know other classes."""
    class_of = finder_among(Named.of(labels).classes)  # `unknown` and a new class both give None
    answers, truths = [labels[n] for n in outputs["label"]], [str(item.label) for item in items]
    hits = np.array([class_of(a) == class_of(t) for a, t in zip(answers, truths, strict=True)])

    def accuracy(rows: np.ndarray) -> float:
        return float(hits[rows].mean())

    classes = np.array(truths)
    parts = {name: (np.flatnonzero(classes == name), accuracy) for name in sorted({*truths})}
    return Scorer(answers, (~hits).astype(float), accuracy, parts)
