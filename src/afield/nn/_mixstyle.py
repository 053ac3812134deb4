"""MixStyle (Zhou, Yang, Qiao and Xiang, ICLR 2021)."""

from typing import Literal

import torch
from torch import Tensor, nn

from afield.nn._style import restyle, style_of


def draw_partners(x: Tensor, domains: Tensor | None) -> Tensor:
    """A partner for each row: from another domain if `domains` is given, else a permutation."""
    if domains is None:
        return torch.randperm(len(x), device=x.device)
    # The bonus loses only where no row of another domain exists.
    other_domain = (domains[:, None] != domains[None, :]).to(x.device)
    return (torch.rand(len(x), len(x), device=x.device) + other_domain).argmax(1)


def draw_shares(x: Tensor, alpha: float) -> Tensor:
    """One λ ~ Beta(α, α) a row, shaped (N, 1)."""
    # Drawn on the host, because not every device has a Beta sampler.
    beta = torch.distributions.Beta(alpha, alpha, validate_args=False)
    return beta.sample((len(x), 1)).to(x.device, non_blocking=x.is_cuda)


class MixStyle(nn.Module):
    """Mix each row's per-channel mean and deviation with a partner's, in training only.

    Args:
        p: the chance that a batch is mixed.
        alpha: a row keeps a share λ ~ Beta(alpha, alpha) of its own style.
        partner: "random" pairs by a permutation. "crossdomain" pairs rows whose `domains`
            differ, or the two halves of the batch when no ids are given.

    Takes and returns (N, C, ...). Set `enabled = False` to switch it off.
    """

    def __init__(
        self,
        p: float = 0.5,
        alpha: float = 0.1,
        partner: Literal["random", "crossdomain"] = "random",
    ) -> None:
        super().__init__()
        if not 0 <= p <= 1 or not alpha > 0 or partner not in ("random", "crossdomain"):
            raise ValueError("Expected 0 <= p <= 1, alpha > 0, and partner random or crossdomain.")
        self.p, self.alpha, self.partner = p, alpha, partner
        self.enabled = True

    def forward(self, x: Tensor, domains: Tensor | None = None) -> Tensor:
        if not (self.training and self.enabled) or torch.rand(()) >= self.p:
            return x
        if self.partner == "random":
            domains = None
        elif domains is None:
            domains = torch.arange(len(x), device=x.device) >= len(x) // 2
        partners, own_share = draw_partners(x, domains), draw_shares(x, self.alpha)
        mean, deviation = style = style_of(x.detach())
        own_share = own_share.to(mean.dtype)
        mixed = (
            mean[partners].lerp(mean, own_share),
            deviation[partners].lerp(deviation, own_share),
        )
        return restyle(x, style, mixed)

    def extra_repr(self) -> str:
        return f"p={self.p}, alpha={self.alpha}, partner={self.partner!r}"
