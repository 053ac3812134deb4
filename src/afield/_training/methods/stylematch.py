import math
from typing import cast

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from afield._errors import UserError
from afield._needs import Needs
from afield._training.methods.base import Losses
from afield._training.methods.guessing import GuessingMethod
from afield._training.methods.step import PassInfo, Step
from afield.nn._mixstyle import draw_partners
from afield.nn._style import restyle, style_of


class StyleMatch(GuessingMethod):
    """FixMatch with a stochastic classifier, and a view in another's style (Zhou et al., 2021).

    The network's last layer holds the classifier's mean, so the saved model is an ordinary one.
    It keeps a bias, which the paper's lacks.
    """

    class Config(GuessingMethod.Config):
        style_weight: float = Field(1.0, ge=0)
        temperature: float = Field(0.05, gt=0)
        spread: float = Field(0.5, gt=0)
        sites: list[int] | None = None

    config: Config
    needs = Needs(unlabeled=True, backbone_passes=True, restyles=True, replaces_task_loss=True)
    defaults = {"model": {"normalize": True, "head": []}}

    def build(self) -> None:
        if not self.setting.is_linear:
            raise UserError(
                "stylematch needs a classifier of one layer. Leave out model.head and"
                " model.unknown_parts."
            )
        self.sites = self.setting.choose_sites(self.config.sites, default=2)
        shape = (self.setting.classes, self.setting.width)
        self.log_spread = nn.Parameter(torch.zeros(shape))

    def restyle(self, x: Tensor, site: int, info: PassInfo) -> Tensor:
        if info.main:
            return x
        if site == self.sites[0]:  # a row takes all its styles from one partner
            self._partners = draw_partners(x, info.domains)
        mean, deviation = style = style_of(x.detach())
        return restyle(x, style, (mean[self._partners], deviation[self._partners]))

    def forward(self, step: Step) -> Losses:
        config, guesses = self.config, self._guess(step)
        strong = self._strong_pass(step, guesses.domains, styled=False)
        losses = {
            "task": step.task_loss(self._drawn_logits(step, step.main.source.features)),
            "pseudo": config.weight * guesses.loss(step, self._drawn_logits(step, strong.features)),
        }
        if config.style_weight:
            styled = step.run(guesses.weak, guesses.domains, update_statistics=True)
            logits = self._drawn_logits(step, styled.features)
            losses["styled"] = config.style_weight * guesses.loss(step, logits)
        step.log("spread", config.spread * self.log_spread.exp().mean())
        return losses

    def after_update(self, step: Step) -> None:
        weight = _last_layer(step).weight.detach()
        weight.copy_(self._as_cosine(weight))

    def _drawn_logits(self, step: Step, features: Tensor) -> Tensor:
        layer, classes = _last_layer(step), self.setting.classes
        mean = functional.normalize(layer.weight)
        # A row of noise is about `spread` long, beside a mean of length 1.
        deviation = self.config.spread * self.log_spread.exp() / self.setting.width**0.5
        noise = functional.pad(
            deviation * torch.randn_like(deviation), (0, 0, 0, len(mean) - classes)
        )
        return functional.linear(features, self._as_cosine(mean + noise), layer.bias)

    def _as_cosine(self, weight: Tensor) -> Tensor:
        """Rows whose product with normalised features, of length √D, is cosine / temperature."""
        return functional.normalize(weight) / (
            self.config.temperature * math.sqrt(self.setting.width)
        )


def _last_layer(step: Step) -> nn.Linear:
    return cast(nn.Linear, step._runner.head.get_submodule("0"))
