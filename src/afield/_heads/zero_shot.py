"""A head from the class names alone."""

from typing import Self

import numpy as np

from afield._heads.base import Head, Source
from afield._heads.prototypes import UNKNOWN_OUTPUTS
from afield._linear import Linear
from afield._settings import TEXT_BACKBONE

_SHARPNESS = 100  # of a cosine, about as CLIP and SigLIP were trained


class ZeroShot(Head):
    model_defaults = {"backbone": TEXT_BACKBONE, "unknown_parts": UNKNOWN_OUTPUTS}
    class_names = "alone"

    def fit(self, source: Source) -> Self:
        """Rows are taken to have a mean square of 1."""
        assert source.prompts is not None
        directions = source.prompts
        self.notes_ = ["The head is made from the class names alone, and learnt from no image."]
        if (others := source.negative_prompts) is not None:
            repeated = np.arange(self.unknown_outputs) % len(others)
            directions = np.concatenate([directions, others[repeated]])
            self.notes_.append(
                "An image that fits some everyday word better than any name is unknown."
            )
        weight = directions.T * (_SHARPNESS / directions.shape[1] ** 0.5)
        self.linear_ = Linear(weight, np.zeros(len(directions), np.float32))
        return self
