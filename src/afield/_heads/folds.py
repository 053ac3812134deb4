"""Splitting the source rows for cross-validation."""

import torch
from torch import Tensor

from afield._heads.base import Arrays

FOLDS = 5


def how_chosen(given: float | None, arrays: Arrays) -> str:
    """For a head's note on one of its settings."""
    if given:
        return "as set"
    if arrays.labels.bincount().max() < 2:
        return "the default where no class has a second image to cross-validate on"
    if folds_of(arrays.labels, arrays.groups).max() < 0:
        return "the default where no group can be held out to cross-validate on"
    return "chosen by cross-validation on the sources"


def folds_of(labels: Tensor, groups: Tensor | None = None) -> Tensor:
    """Each row's fold, which its whole group shares. A row is its own group if there are none.

    A group that holds all of some class gets -1, and is never held out. A fold is a run of each
    class's groups. They come in the order of their file names, so the frames of a burst mostly stay
    together, where dealing them out would flatter a weak penalty.
    """
    rows = torch.arange(len(labels))
    members = rows if groups is None else groups.unique(return_inverse=True)[1]
    firsts = rows.scatter_reduce(0, members, rows, "amin", include_self=False)[members]
    leaders, members = firsts.unique(return_inverse=True)
    own = labels[leaders]
    order, counts = own.argsort(stable=True), own.bincount()
    places = torch.empty_like(own)
    places[order] = torch.arange(len(own)) - (counts.cumsum(0) - counts)[own[order]]
    folds = (places * FOLDS // counts[own] + own) % FOLDS
    pairs = (labels * len(own) + members).unique()
    classes, holders = pairs // len(own), pairs % len(own)
    folds[holders[classes.bincount()[classes] == 1]] = -1
    return folds[members]


def keeps_groups_whole(folds: Tensor, groups: Tensor | None) -> bool:
    if groups is None:
        return True
    return len(torch.stack([groups, folds], 1).unique(dim=0)) == len(groups.unique())
