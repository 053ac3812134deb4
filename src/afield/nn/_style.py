"""The style of a feature map: each channel's mean and deviation over space."""

import torch
from torch import Tensor

from afield.nn._precision import widen

EPSILON = 1e-6


def style_of(x: Tensor, *, unbiased: bool = True) -> tuple[Tensor, Tensor]:
    """The mean and deviation, each (N, C) and in fp32, of maps shaped (N, C, ...)."""
    if x.ndim < 3:
        raise ValueError(f"A feature map is shaped (N, C, ...), not {tuple(x.shape)}.")
    values = widen(x).flatten(2)
    count = values.shape[2]
    # On channels-last maps var_mean is several times slower than two sums, and the gradient of a
    # mean comes back in the other layout.
    mean = values.sum(2) / count
    centre = mean.detach()
    offsets = values - centre[..., None]
    # The last term is 0. It keeps second derivatives right, with no further pass over the maps.
    variance = (offsets * offsets).sum(2) / count - (mean - centre).square()
    if unbiased and count > 1:
        variance = variance * (count / (count - 1))
    return mean, (variance + EPSILON).sqrt()


def restyle(x: Tensor, style: tuple[Tensor, Tensor], new_style: tuple[Tensor, Tensor]) -> Tensor:
    """Move `x` from one (mean, deviation) to another, as one scale and shift a channel."""
    scale = new_style[1] / style[1]
    shift = new_style[0] - style[0] * scale
    shape = (*scale.shape, *[1] * (x.ndim - 2))
    # In a nearly flat channel both terms are large and cancel, which bf16 cannot resolve.
    return torch.addcmul(shift.view(shape), x, scale.view(shape)).to(x.dtype)
