"""Gradient reversal, and the critic that stands behind it (Ganin et al., JMLR 2016)."""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from afield.nn._precision import widen


class _Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, strength: float) -> Tensor:
        ctx.strength = strength
        return x.view_as(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient * -ctx.strength, None


def reverse_gradient(x: Tensor, strength: float = 1.0) -> Tensor:
    """The identity, whose gradient is multiplied by −strength."""
    reversed_x: Tensor = _Reverse.apply(x, strength)
    return reversed_x


def reversal_ramp(progress: float) -> float:
    """The paper's strength of reversal: 0 while the critic is new, and 1 from halfway or so."""
    return 2 / (1 + math.exp(-10 * progress)) - 1


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Zero, not NaN, when every weight is zero."""
    return (values * weights).sum() / weights.sum().clamp(min=1e-8)


class DomainCritic(nn.Module):
    """A small network that tells which domain a row of features (N, width) came from."""

    def __init__(self, width: int, hidden: int = 100, domains: int = 2) -> None:
        super().__init__()
        outputs = 1 if domains == 2 else domains
        self.layers = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, outputs))

    def forward(self, features: Tensor) -> Tensor:
        return widen(self.layers(features))

    def loss(self, features: Tensor, domains: Tensor, weights: Tensor | None = None) -> Tensor:
        """The mean cross-entropy against `domains` (N,), weighted by `weights` (N,) if given."""
        logits = self(features)
        if logits.shape[1] == 1:
            losses = functional.binary_cross_entropy_with_logits(
                logits[:, 0], domains.to(logits.dtype), reduction="none"
            )
        else:
            losses = functional.cross_entropy(logits, domains.long(), reduction="none")
        return losses.mean() if weights is None else weighted_mean(losses, weights)
