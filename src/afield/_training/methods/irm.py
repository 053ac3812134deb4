import torch
from pydantic import Field
from torch import Tensor

from afield._needs import Needs
from afield._training.methods.base import Losses, Method
from afield._training.methods.domains import source_means
from afield._training.methods.step import Step
from afield.nn._adversarial import weighted_mean


class Irm(Method):
    """Seek logits that no source would rather scale up or down (Arjovsky et al., 2019)."""

    class Config(Method.Config):
        weight: float = Field(100.0, ge=0)
        # Long, since little is learnt of the task once the loss is divided by the weight.
        warmup: float = Field(0.4, ge=0, le=1)
        # The halves' product is noisy and can be negative, so small batches fail to learn by it.
        halves: bool = False

    config: Config
    needs = Needs(two_sources=True, replaces_task_loss=True)

    def forward(self, step: Step) -> Losses:
        logits, weight = step.main.source.logits, self.config.weight
        if step.progress < self.config.warmup:
            return {"task": step.task_loss(logits)}
        # With a scalar for each row, one call gives the gradients of all the domains.
        scale = logits.new_ones(len(logits), 1, requires_grad=True)
        losses = step.task_loss(scale * logits, None, "none")
        (slopes,) = torch.autograd.grad(losses.sum(), scale, create_graph=True)
        penalty = self._squared_gradient(slopes[:, 0], step.source.domains)
        # Dividing the whole loss keeps a large weight from acting as a large learning rate.
        divisor = max(weight, 1)
        return {"task": losses.mean() / divisor, "penalty": weight / divisor * penalty}

    def _squared_gradient(self, slopes: Tensor, domains: Tensor) -> Tensor:
        """Averaged over the sources. The product of two halves' gradients has no upward bias."""
        if not self.config.halves:
            gradients, present = source_means(slopes, domains, self.setting)
            return weighted_mean(gradients.square(), present)
        is_odd = (domains[:, None] == domains).tril().sum(1) % 2 == 1  # within its own source
        (odd, _), (even, has_both) = (
            source_means(slopes, domains.where(half, -1), self.setting)
            for half in (is_odd, ~is_odd)
        )
        return weighted_mean(odd * even, has_both)
