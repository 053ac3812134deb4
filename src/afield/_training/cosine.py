"""A last layer that scores by cosine, as a matcher will compare its embeddings."""

from typing import cast

from torch import Tensor, nn
from torch.nn import functional


class _CosineLinear(nn.Linear):
    scale: float

    def forward(self, input: Tensor) -> Tensor:
        return self.scale * functional.normalize(input) @ functional.normalize(self.weight).T


def use_cosines(layer: nn.Module, scale: float) -> None:
    """Its weights keep their names, and its bias goes unused."""
    layer.__class__ = _CosineLinear
    cosine = cast(_CosineLinear, layer)
    cosine.scale = scale
    cosine.bias.requires_grad_(False)
