from pydantic import Field

from afield._methods.base import Losses, Method, Needs
from afield._methods.step import Step
from afield.nn._spectrum import singular_values


class Bnm(Method):
    """Make the target's predictions both confident and varied (Cui et al., 2020)."""

    class Config(Method.Config):
        weight: float = Field(1.0, ge=0)

    config: Config
    needs = Needs(target=True)

    def forward(self, step: Step) -> Losses:
        predictions = step.main.target.logits.softmax(1)
        nuclear_norm = singular_values(predictions).sum()
        return {"nuclear_norm": -self.config.weight * nuclear_norm / len(predictions)}
