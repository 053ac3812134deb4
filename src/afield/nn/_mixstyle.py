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
    """Blend the styles of a batch's images, so that a network learns not to rely on style.

    An image's style is the mean and standard deviation of each channel of its feature map. This
    layer gives each image a mix of its own style and a partner's (Zhou et al., ICLR 2021). Put it
    after the early stages of a network. It has no parameters, so one layer can serve several
    places. It does nothing in eval mode, or while its attribute `enabled` is False.

    A call takes feature maps `x` (N, C, ...) and returns the same shape. It may also take
    `domains` (N,), which numbers each image's domain and is read only by "crossdomain".

    Args:
        p: The chance that a batch is mixed.
        alpha: An image keeps a share of its own style that is drawn from Beta(alpha, alpha). With
            a small value, most images get nearly all of one style or of the other.
        partner: "random" pairs the images by a shuffle. "crossdomain" picks a partner from
            another domain, or from the other half of the batch if the call gives no `domains`.

    Example:
        >>> import torch
        >>> from afield.nn import MixStyle
        >>> layer, maps = MixStyle(p=1.0), torch.randn(8, 16, 14, 14)
        >>> layer(maps).shape
        torch.Size([8, 16, 14, 14])
        >>> layer.eval()(maps) is maps
        True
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
