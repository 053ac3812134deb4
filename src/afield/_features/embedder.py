"""Running a finished backbone."""

import torch
from torch import Tensor

from afield._data.augment import as_input
from afield._model.backbones import Backbone
from afield._model.hardware import Hardware

BATCH = 16


class Embedder:
    """Turns uint8 images (N, 3, H, W) into features."""

    def __init__(self, backbone: Backbone, hardware: Hardware) -> None:
        self._backbone, self._hardware = hardware.place(backbone).eval(), hardware

    @torch.no_grad()
    def __call__(self, pixels: Tensor) -> Tensor:
        features = []
        for part in pixels.to(self._hardware.device).split(BATCH):
            # Kernels are chosen by batch size and round differently. With one size,
            # an image gets the same features whatever company it is in.
            padded = part.new_zeros(BATCH, *part.shape[2:], 3).permute(0, 3, 1, 2)
            padded[: len(part)] = part
            with self._hardware.autocast():
                features.append(self._backbone(as_input(padded))[: len(part)])
        return torch.cat(features)
