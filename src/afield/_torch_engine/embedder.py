"""Running a finished backbone."""

import contextlib

import torch
from torch import Tensor, nn

from afield._arrays import Array
from afield._encoders.base import BATCH, checked_features
from afield._torch_engine.hardware import Hardware


def channels_first(pixels: Array) -> Tensor:
    """From (N, H, W, 3), and still channels-last in memory."""
    return torch.from_numpy(pixels if pixels.flags.writeable else pixels.copy()).permute(0, 3, 1, 2)


def as_input(pixels: Tensor) -> Tensor:
    """uint8 pixels as floats from 0 to 1. Cached features pass through."""
    if pixels.dtype != torch.uint8:
        return pixels
    # On MPS, BatchNorm's backward pass crashes or is wrong on channels-last maps.
    return (pixels.contiguous() if pixels.is_mps else pixels).float().div_(255)


@torch.no_grad()
def embed(backbone: nn.Module, hardware: Hardware, inputs: Tensor, steady: bool = False) -> Tensor:
    """The features of uint8 images (N, 3, H, W), or of the stored activations of such images.

    `steady` pads every batch of images to one size. The backbone must be in eval mode.
    """
    features = []
    sparing = getattr(getattr(backbone, "encoder", None), "sparing", contextlib.nullcontext)
    for part in inputs.to(hardware.device).split(BATCH):
        batch = part
        if part.dtype == torch.uint8:
            rows = BATCH if steady else len(part)
            batch = part.new_zeros(rows, *part.shape[2:], 3).permute(0, 3, 1, 2)
            batch[: len(part)] = part
        with hardware.autocast(), sparing():
            features.append(backbone(as_input(batch))[: len(part)])
    return checked_features(torch.cat(features))
