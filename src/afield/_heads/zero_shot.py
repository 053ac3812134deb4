"""A head from the class names alone."""

import torch

from afield._heads.base import Arrays, Head
from afield._section import Section

_SHARPNESS = 100  # of a cosine, about as CLIP and SigLIP were trained


class ZeroShotConfig(Section):
    pass


def fit_zero_shot(arrays: Arrays, config: ZeroShotConfig) -> Head:
    """The rows have been set to a mean square of 1."""
    assert arrays.names is not None
    directions = arrays.names
    notes = ["The head is made from the class names alone, and learnt from no image."]
    if arrays.strangers is not None:
        repeated = torch.arange(arrays.spare_outputs) % len(arrays.strangers)
        directions = torch.cat([directions, arrays.strangers[repeated]])
        notes.append("An image that fits some everyday word better than any name is unknown.")
    weight = directions.T * (_SHARPNESS / directions.shape[1] ** 0.5)
    return Head(weight, torch.zeros(len(directions)), notes)
