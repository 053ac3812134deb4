"""Where in an image an answer comes from."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from afield._encoders.base import HEAT_GRID
from afield._store.card import Card
from afield._torch_engine.network import Network
from afield._torch_engine.sites import find_sites


class _Layer(NamedTuple):
    layer: nn.Module
    channels_at: int


def heat_maps(network: Network, card: Card, images: Tensor) -> Tensor:
    """A square map from 0 to 1, for images from 0 to 1. The network must be in eval mode.

    Each position of a late layer gets its activations times the answer's gradient, as in HiResCAM
    (Draelos and Carin, 2020). That takes one pass, where covering each part would take dozens.
    """
    layers = _late_layers(network) if len(images) else []
    maps = [_heat(network, card, image[None], layers).cpu() for image in images]
    heat = torch.cat([torch.empty(0, HEAT_GRID, HEAT_GRID), *maps]).nan_to_num(0, 0, 0).relu()
    return heat / heat.amax((1, 2), keepdim=True).clamp(min=1e-30)


def _late_layers(network: Network) -> list[_Layer]:
    encoder, sites = network.backbone.encoder, find_sites(network.backbone)
    if sites and sites[-1].layout != "tokens":
        return [_Layer(encoder.get_submodule(sites[-1].name), sites[-1].layout.index("C"))]
    # Between a transformer's blocks the product is near zero, as each block normalises its input.
    # And its class token gathers from the patches over several blocks, not only the last.
    norms = [layer for layer in encoder.modules() if "Norm" in type(layer).__name__]
    return [_Layer(layer, -1) for layer in norms[len(norms) * 2 // 3 :]]


@torch.enable_grad()
def _heat(network: Network, card: Card, image: Tensor, layers: list[_Layer]) -> Tensor:
    gates: list[Tensor] = []
    channels_at = dict(layers)

    def gated(layer: nn.Module, inputs: Any, output: Any) -> Any:
        """Multiplies each position by one. That factor's gradient is the product that is wanted."""
        if isinstance(output, tuple):
            return (gated(layer, inputs, output[0]), *output[1:])
        if len(output) != 1 or output.ndim < 3:
            return output
        gates.append(torch.ones_like(output.narrow(channels_at[layer], 0, 1), requires_grad=True))
        return output * gates[-1]

    hooks = [own.layer.register_forward_hook(gated) for own in layers]
    try:
        odds = _log_odds(network, card, image)
    finally:
        for hook in hooks:
            hook.remove()
    parts = torch.autograd.grad(odds, gates, allow_unused=True) if gates else ()
    grids = [_as_grid(part, *image.shape[2:]) for part in parts if part is not None]
    if not any(grid.any() for grid in grids):  # a backbone of neither kind still has pixels
        image = image.clone().requires_grad_()
        slope = torch.autograd.grad(_log_odds(network, card, image), image)[0]
        return functional.adaptive_avg_pool2d(slope.abs().sum(1), HEAT_GRID)
    return torch.cat([functional.interpolate(g, HEAT_GRID, mode="bilinear") for g in grids]).sum(0)


def _log_odds(network: Network, card: Card, image: Tensor) -> Tensor:
    logits = network.classify(network.backbone(image))[1]
    best, others = (logits[0] / card.temperature).sort(descending=True).values.tensor_split([1])
    odds = best[0] - others.logsumexp(0)
    rejected = card.decide(logits.detach().cpu().numpy())[0] == logits.shape[1]
    return -odds if rejected else odds  # a rejection rests on what lowers the odds


def _as_grid(part: Tensor, height: int, width: int) -> Tensor:
    if part.ndim == 4:
        return part.movedim(3, 1) if part.shape[3] == 1 else part
    tokens = part.flatten()
    down = max(math.isqrt(len(tokens) * height // width), 1)
    across = max(min(math.isqrt(len(tokens) * width // height), len(tokens) // down), 1)
    patches = tokens[-down * across :].view(1, 1, -1, across)  # after the class token and the like
    # Single patches are noisy.
    return functional.avg_pool2d(patches, 3, 1, 1, count_include_pad=False)
