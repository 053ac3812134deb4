"""Running a finished backbone."""

import torch
from torch import Tensor, nn

from afield._data.augment import as_input
from afield._model.hardware import Hardware

BATCH = 16


class Embedder:
    """Turns uint8 images (N, 3, H, W), or the stored activations of such images, into features.

    Kernels are chosen by batch size and round differently. `steady` pads every batch to one size,
    so that an image gets the same features to the last digit, whatever company it is in.
    """

    def __init__(self, backbone: nn.Module, hardware: Hardware, *, steady: bool = False) -> None:
        self._backbone, self._hardware = hardware.place(backbone).eval(), hardware
        self._steady = steady

    @torch.no_grad()
    def __call__(self, pixels: Tensor) -> Tensor:
        features = []
        for part in pixels.to(self._hardware.device).split(BATCH):
            batch = part
            if part.ndim == 4:
                rows = BATCH if self._steady else len(part)
                batch = part.new_zeros(rows, *part.shape[2:], 3).permute(0, 3, 1, 2)
                batch[: len(part)] = part
            with self._hardware.autocast():
                features.append(self._backbone(as_input(batch))[: len(part)])
        return torch.cat(features)
