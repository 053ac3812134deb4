from pydantic import Field

from afield._methods.base import Losses, Method, Needs
from afield._methods.domains import compared_domains
from afield._methods.step import Step
from afield.nn import DomainCritic, reverse_gradient
from afield.nn._adversarial import reversal_ramp


class Dann(Method):
    """Make the domains' features indistinguishable to a critic (Ganin et al., 2016)."""

    class Config(Method.Config):
        weight: float = Field(0.25, ge=0)
        hidden: int = Field(100, ge=1, le=16384)
        deep: bool = False
        ramp: bool = False
        warmup: float = Field(0.1, ge=0, le=1)

    config: Config
    needs = Needs(second_domain=True, trained_features=True)

    def build(self) -> None:
        domains = 2 if self.setting.has_target else self.setting.domains
        self.critic = DomainCritic(
            self.setting.width, self.config.hidden, domains, deep=self.config.deep
        )

    def forward(self, step: Step) -> Losses:
        if step.progress < self.config.warmup:
            return {}
        strength = reversal_ramp(step.progress) if self.config.ramp else 1.0
        features = reverse_gradient(step.main.features, strength)
        return {
            "domain": self.config.weight
            * self.critic.loss(features, compared_domains(step.main, self.setting))
        }
