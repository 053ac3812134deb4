"""Numbers in the training loop and in an ONNX file."""

import torch
from torch import Tensor
from torch.nn import functional

from afield._settings import TrainConfig
from afield._store.model import FittedModel
from afield._tasks.linear.torch_side import at_any_site, reduced
from afield._tasks.regression.model import rule_of
from afield._torch_engine.network import Network


def loss(logits: Tensor, targets: Tensor, reduction: str, *, config: TrainConfig) -> Tensor:
    """Huber's, so that a mistyped value pulls no harder than one that is a deviation off."""
    return reduced(functional.huber_loss(logits, targets, reduction="none").mean(1), reduction)


def consistency(logits: Tensor, other_logits: Tensor, temperature: float) -> Tensor:
    """The Kullback-Leibler divergence in both directions, of Gaussians of that deviation."""
    return ((logits - other_logits) / temperature).square().mean()


def outputs(
    network: Network, model: FittedModel, features: Tensor, site: Tensor | None = None
) -> tuple[Tensor, ...]:
    return at_any_site(_by_one_head, model, network.rows(features), site)


def _by_one_head(model: FittedModel, logits: Tensor) -> list[Tensor]:
    rule = rule_of(model)
    value = logits[:, 0].clamp(rule.lowest, rule.highest)
    low, high = ((value + own * rule.margin).clamp(rule.lowest, rule.highest) for own in (-1, 1))
    return [value, low, high, torch.full_like(value, float(rule.basis == "none")) > 0]
