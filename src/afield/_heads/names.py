"""Letting the class names have a say in a head, as far as the labelled sources bear them out."""

from torch import Tensor

from afield._heads.base import Arrays, Head
from afield._model.statistics import group_means

_MOST_WEIGHT, _LEAST_SKILL, _MOST_ROWS = 0.8, 0.3, 8192


def with_names(head: Head, arrays: Arrays, rows: Tensor) -> Head:
    """`rows` are where the head will be used. Its notes gain what was done."""
    if arrays.names is None:
        return head
    every, classes = -(-len(arrays.source) // _MOST_ROWS), len(arrays.classes)
    source, labels = arrays.source[::every], arrays.labels[::every]
    hits = ((source @ arrays.names.T).argmax(1) == labels).float()
    # By class, or names that always give the commonest class would seem to know something.
    right = float(group_means(hits[:, None], labels, classes)[labels.unique()].mean())
    skill = (right - 1 / classes) / (1 - 1 / classes)
    found = f"The class names alone label {right:.0%} of the sources correctly"
    if skill < _LEAST_SKILL:
        return head._replace(notes=[*head.notes, f"{found}, so they are not used."])
    rows, share = rows[:: -(-len(rows) // _MOST_ROWS)], _MOST_WEIGHT * skill**2
    scale = _deviation(head.logits(rows)) / _deviation(rows @ arrays.names.T)
    note = f"{found}, so they count {share:.2f} times as much as what the images taught."
    weight = head.weight + share * scale * arrays.names.T
    return head._replace(weight=weight, notes=[*head.notes, note])


def _deviation(logits: Tensor) -> float:
    return max(float(logits.var(1, correction=0).mean().sqrt()), 1e-9)
