"""Splitting the source rows for cross-validation."""

import torch
from torch import Tensor

FOLDS = 5


def how_chosen(given: float | None, labels: Tensor) -> str:
    """For a head's note on one of its settings."""
    if given:
        return "as set"
    if labels.bincount().max() < 2:
        return "the default where no class has a second image to cross-validate on"
    return "chosen by cross-validation on the sources"


def folds_of(labels: Tensor) -> Tensor:
    """Each row's fold, or -1 for the only row of its class, which is never held out.

    A fold is a run of each class's rows. They come in the order of their file names, so the
    frames of a burst mostly stay together, where dealing them out would flatter a weak penalty.
    """
    order, counts = labels.argsort(stable=True), labels.bincount()
    places = torch.empty_like(labels)
    places[order] = torch.arange(len(labels)) - (counts.cumsum(0) - counts)[labels[order]]
    folds = (places * FOLDS // counts[labels] + labels) % FOLDS
    return torch.where(counts[labels] > 1, folds, -1)
