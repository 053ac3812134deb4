from pydantic import Field

from afield._methods.base import Losses, Method, Needs
from afield._methods.domains import compared_domains
from afield._methods.step import Step
from afield.nn import DomainCritic, reverse_gradient


class Dann(Method):
    """Make the domains' features indistinguishable to a critic (Ganin et al., 2016)."""

    class Config(Method.Config):
        weight: float = Field(0.25, ge=0)
        hidden: int = Field(100, ge=1, le=16384)
        warmup: float = Field(0.1, ge=0, le=1)

    config: Config
    needs = Needs(second_domain=True, trained_features=True)

    def build(self) -> None:
        domains = 2 if self.setting.has_target else self.setting.domains
        self.critic = DomainCritic(self.setting.width, self.config.hidden, domains)

    def forward(self, step: Step) -> Losses:
        if step.progress < self.config.warmup:
            return {}
        features = reverse_gradient(step.main.features)
        return {
            "domain": self.config.weight
            * self.critic.loss(features, compared_domains(step.main, self.setting))
        }
