from typing import TYPE_CHECKING, cast

import torch
from pydantic import Field
from torch import Tensor

from afield import nn
from afield._needs import Needs
from afield._training.methods.base import Losses, Method
from afield._training.methods.planes import main_plane
from afield._training.methods.step import PassInfo, Step

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Neophile(Method):
    """Keep finding styles unlike any seen, and learn to ignore them (Kang et al., 2022)."""

    class Config(Method.Config):
        sites: list[int] | None = None
        source_size: int = Field(1024, ge=1, le=16384)
        novel_size: int = Field(128, ge=1, le=16384)
        prototypes: int = Field(8, ge=1)
        novel: int = Field(8, ge=1)
        every: int = Field(8, ge=1)
        jitter: float = Field(1.0, ge=0)
        squared: bool = False
        select: bool = True
        one_batch: bool = True
        temperature: float = Field(4.0, gt=0)
        styled_weight: float = Field(0.5, ge=0, le=1)
        consistency_weight: float = Field(4.0, ge=0)

    config: Config
    needs = Needs(restyles=True, backbone_passes=True, replaces_task_loss=True)

    def build(self) -> None:
        self.sites = self.setting.choose_sites(self.config.sites, default=2)
        options = self.config.model_dump(
            include={
                "source_size",
                "novel_size",
                "prototypes",
                "novel",
                "jitter",
                "squared",
                "select",
            }
        )
        self.layers = torch.nn.ModuleDict(
            {
                str(site): nn.StyleNeophile(self.setting.site_channels[site - 1], **options)
                for site in self.sites
            }
        )

    def restyle(self, x: Tensor, site: int, info: PassInfo) -> Tensor:
        """In one batch, the styled rows join at the first site, so what comes before runs once."""
        layer, rows = self._layer(site), len(info.domains)
        if info.caller is self or (info.main and not self.config.one_batch):
            return cast(Tensor, layer(x, styled=not info.main))
        if not info.main:
            return x
        plain, twin = (x, x) if len(x) == rows else x.split(rows)
        layer(plain)
        return torch.cat([plain, layer(twin, styled=True)]) if layer.ready else x

    def forward(self, step: Step) -> Losses:
        plain = step.main.source.logits
        if not self._layer(self.sites[0]).ready:
            return {"task": step.task_loss(plain)}
        styled = (step.main.extra or step._own_pass(self)).source.logits
        share = self.config.styled_weight
        consistency = step._runner.consistency(plain, styled, self.config.temperature)
        return {
            "task": (1 - share) * step.task_loss(plain),
            "styled": share * step.task_loss(styled),
            "consistency": self.config.consistency_weight * consistency,
        }

    def after_update(self, step: Step) -> None:
        if (step.index + 1) % self.config.every == 0:
            for site in self.sites:
                self._layer(site).refresh()
        step.log("novel_styles", torch.tensor(self._layer(self.sites[0])._novel_means.filled))

    def draw(self, figure: "Figure", step: Step) -> None:
        figure.suptitle("Seen and novel styles, along the two main directions of the seen ones")
        for column, site in zip(
            figure.subplots(2, len(self.sites), squeeze=False).T, self.sites, strict=True
        ):
            layer = self._layer(site)
            queues = {
                "means": (layer._seen_means, layer._novel_means),
                "deviations": (layer._seen_deviations, layer._novel_deviations),
            }
            for axes, (kind, pair) in zip(column, queues.items(), strict=True):
                seen, novel = (queue.contents().cpu() for queue in pair)
                plane = main_plane(seen)
                for name, styles in (("seen", seen), ("novel", novel)):
                    axes.scatter(*((styles - seen.mean(0)) @ plane).T, s=6, label=name)
                axes.set(title=f"site {site}, {kind}", xticks=[], yticks=[])
        figure.axes[0].legend()

    def _layer(self, site: int) -> nn.StyleNeophile:
        return cast(nn.StyleNeophile, self.layers[str(site)])
