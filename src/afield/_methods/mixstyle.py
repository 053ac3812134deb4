from typing import Literal

from pydantic import Field
from torch import Tensor

from afield import nn
from afield._methods.base import Method, Needs
from afield._methods.step import PassInfo


class MixStyle(Method):
    """Mix the styles of training images inside the backbone (Zhou et al., 2021)."""

    class Config(Method.Config):
        p: float = Field(0.5, ge=0, le=1)
        alpha: float = Field(0.1, gt=0)
        partner: Literal["random", "crossdomain"] = "random"
        sites: list[int] | None = None

    config: Config
    needs = Needs(restyles=True, backbone_passes=True)

    def build(self) -> None:
        self.sites = self.setting.choose_sites(self.config.sites, default=3)
        self.mix = nn.MixStyle(self.config.p, self.config.alpha, self.config.partner)
        self.mix_across = nn.MixStyle(self.config.p, self.config.alpha, "crossdomain")

    def restyle(self, x: Tensor, site: int, info: PassInfo) -> Tensor:
        mixed: Tensor = (
            self.mix(x, info.domains) if info.across is None else self.mix_across(x, info.across)
        )
        return mixed
