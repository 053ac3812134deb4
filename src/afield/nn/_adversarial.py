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
    """Pass a tensor on unchanged, and turn its gradient around (Ganin et al., JMLR 2016).

    The layers after this call learn to lower the loss, and those before it learn to raise it. In
    front of a `DomainCritic`, it teaches a network to make the domains look alike.

    Args:
        x: A tensor of any shape.
        strength: The gradient is multiplied by minus this number.

    Returns:
        A view of `x`.

    Example:
        >>> import torch
        >>> from afield.nn import reverse_gradient
        >>> x = torch.ones(2, requires_grad=True)
        >>> reverse_gradient(x, strength=0.5).sum().backward()
        >>> x.grad
        tensor([-0.5000, -0.5000])
    """
    reversed_x: Tensor = _Reverse.apply(x, strength)
    return reversed_x


def reversal_ramp(progress: float) -> float:
    """The paper's strength of reversal: 0 while the critic is new, and 1 from halfway or so."""
    return 2 / (1 + math.exp(-10 * progress)) - 1


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Zero, not NaN, when every weight is zero."""
    return (values * weights).sum() / weights.sum().clamp(min=1e-8)


class DomainCritic(nn.Module):
    """A small network that guesses which domain, such as which camera, an image came from.

    It is the domain classifier of Ganin et al. (JMLR 2016). Behind `reverse_gradient`, one loss
    trains the critic and also teaches the features to hide their domain from it.

    A call takes `features` (N, width) and returns logits (N, domains). With two domains it returns
    (N, 1), where a positive logit means domain 1.

    Args:
        width: The number of features in a row.
        hidden: The width of each hidden layer.
        domains: The number of domains to tell apart.
        deep: Whether to use two hidden layers with BatchNorm, in place of one without. A batch
            then needs two rows or more in training.

    Example:
        >>> import torch
        >>> from afield.nn import DomainCritic
        >>> DomainCritic(width=8, domains=3)(torch.randn(6, 8)).shape
        torch.Size([6, 3])
    """

    def __init__(
        self, width: int, hidden: int = 100, domains: int = 2, *, deep: bool = False
    ) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for inputs in (width, hidden) if deep else (width,):
            self.layers.append(nn.Linear(inputs, hidden, bias=not deep))
            self.layers.extend([nn.BatchNorm1d(hidden), nn.ReLU()] if deep else [nn.ReLU()])
        self.layers.append(nn.Linear(hidden, 1 if domains == 2 else domains))

    def forward(self, features: Tensor) -> Tensor:
        return widen(self.layers(features))

    def loss(self, features: Tensor, domains: Tensor, weights: Tensor | None = None) -> Tensor:
        """Measure how wrong the critic's guesses are, as their mean cross-entropy.

        Args:
            features: The rows to judge, shaped (N, width).
            domains: Each row's true domain, numbered from 0 and shaped (N,).
            weights: How much each row counts in the mean, shaped (N,). By default all are equal.

        Returns:
            A scalar, which is 0 if every weight is 0.

        Example:
            >>> import torch
            >>> from afield.nn import DomainCritic, reverse_gradient
            >>> encoder, critic = torch.nn.Linear(20, 8), DomainCritic(width=8)
            >>> features = reverse_gradient(encoder(torch.randn(4, 20)))
            >>> critic.loss(features, torch.tensor([0, 0, 1, 1])).backward()
        """
        logits = self(features)
        if logits.shape[1] == 1:
            losses = functional.binary_cross_entropy_with_logits(
                logits[:, 0], domains.to(logits.dtype), reduction="none"
            )
        else:
            losses = functional.cross_entropy(logits, domains.long(), reduction="none")
        return losses.mean() if weights is None else weighted_mean(losses, weights)
