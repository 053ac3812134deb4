from typing import TYPE_CHECKING

import torch
from pydantic import Field
from torch.nn import functional

from afield._training.methods.base import Losses
from afield._training.methods.boundary import BoundaryMethod
from afield._training.methods.step import Step
from afield.nn import DomainCritic, reverse_gradient, singular_balance_loss

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Svb(BoundaryMethod):
    """OSBP with balanced singular values and aligned known classes (Zhang and Zhu)."""

    class Config(BoundaryMethod.Config):
        # Small, since the term also pushes the images of one class apart.
        balance_weight: float = Field(0.1, ge=0)
        singular_values: int = Field(1, ge=1)
        unit_rows: bool = True
        align_weight: float = Field(0.25, ge=0)
        threshold: float = Field(0.8, ge=0, lt=1)
        even_critic: bool = False  # it pulls images of unknown classes into the known ones

    config: Config

    def build(self) -> None:
        self.critic = DomainCritic(self.setting.width) if self.config.align_weight else None

    def forward(self, step: Step) -> Losses:
        config, main = self.config, step.main
        losses = super().forward(step)
        if config.balance_weight:
            source, target = (
                singular_balance_loss(
                    p.features, config.singular_values, unit_rows=config.unit_rows
                )
                for p in (main.source, main.target)
            )
            losses["balance"] = config.balance_weight * (source + target)
        if self.critic is not None:
            confidence, top = main.target.logits.detach().softmax(1).max(1)
            known = ((top < self.setting.classes) & (confidence > config.threshold)).float()
            step.log("selected_share", known.mean())
            # With no known target row there is nothing to tell the source from.
            source_weight = known.sum() / main.sources if config.even_critic else known.amax()
            weights = torch.cat([source_weight.expand(main.sources), known])
            losses["align"] = config.align_weight * self.critic.loss(
                reverse_gradient(main.features), main.is_target, weights
            )
        return losses

    def draw(self, figure: "Figure", step: Step) -> None:
        axes = figure.subplots()
        for name, part in (("source", step.main.source), ("target", step.main.target)):
            values = torch.linalg.svdvals(functional.normalize(part.features, dim=1).cpu())
            axes.plot(range(1, len(values) + 1), values, marker=".", label=name)
        axes.set(title="Singular values of one batch of features", xlabel="rank", ylabel="value")
        axes.legend()
