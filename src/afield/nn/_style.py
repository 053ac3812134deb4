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
    # Two plain means are several times faster than var_mean on channels-last maps.
    mean = values.mean(2)
    variance = (values - mean[..., None]).square().mean(2)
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
