"""A linear layer in int8.

Its inputs are rounded on a scale that each image sets for itself, so nothing is clipped in a new
domain, and no image depends on another. A few channels would take up all of that scale. So each is
first centred, and half of its size is moved into the weights (SmoothQuant, Xiao et al., 2023).
"""

from typing import NamedTuple

import numpy as np

from afield._arrays import Array, product
from afield._linear import Linear

_LARGEST, _TINY = 127, 1e-6


class Channels(NamedTuple):
    """What a layer's inputs are usually like."""

    mean: Array
    scale: Array  # to divide them by


class Rounded(NamedTuple):
    weight: Array  # int8
    steps: Array  # what 1 stands for, in each column
    bias: Array


def channels_for(layer: Linear, mean: Array, reach: Array) -> Channels:
    """`reach` is how far each input goes."""
    columns = layer.weight / np.linalg.norm(layer.weight, axis=0).clip(min=_TINY**2)
    weights = np.linalg.norm(columns, axis=1).clip(min=_TINY)
    return Channels(mean, np.sqrt(reach.clip(min=_TINY) / weights))


def rounded(layer: Linear, channels: Channels, is_centred: bool) -> Rounded:
    """For inputs that are divided by their scale, after their mean is taken off if `is_centred`.

    Without VNNI, an x86 adds the products of two neighbouring rows in 16 bits. It cannot overflow
    while their weights add up to 127 at most. That costs less than a whole bit of each, and all
    processors then give the same sums.
    """
    weight = layer.weight * channels.scale[:, None]
    even = len(weight) // 2 * 2
    pairs = np.abs(weight[:even:2] + weight[1:even:2]).max(0, initial=0)
    steps = np.maximum(np.abs(weight).max(0), pairs).clip(min=_TINY**2) / _LARGEST
    whole = np.rint(weight / steps)
    # At the inputs' mean, the rounding changes nothing.
    bias = product(channels.mean, layer.weight) + layer.bias
    if not is_centred:
        bias = bias - product(channels.mean / channels.scale, whole) * steps
    return Rounded(whole.astype(np.int8), steps, bias)
