"""A classifier's accuracy on any part of some images, for `compare`."""

import numpy as np

from afield._evaluation.scores import Named
from afield._names import class_key, keys_among
from afield._predict.predictor import Outputs
from afield._store.dataset import Item
from afield._tasks.base import Scorer


def scorer(labels: list[str], items: list[Item], outputs: Outputs) -> Scorer:
    """By the names, since two models may know other classes."""
    own = Named.of(labels).classes
    known, key_of = set(map(class_key, own)), keys_among(own)
    answers, truths = [labels[n] for n in outputs["label"]], [str(item.label) for item in items]
    hits = np.array(
        [
            class_key(answer) == truth if truth in known else class_key(answer) not in known
            for answer, truth in zip(answers, map(key_of, truths), strict=True)
        ]
    )

    def accuracy(rows: np.ndarray) -> float:
        return float(hits[rows].mean())

    classes = np.array(truths)
    parts = {name: (np.flatnonzero(classes == name), accuracy) for name in sorted({*truths})}
    return Scorer(answers, (~hits).astype(float), accuracy, parts)
