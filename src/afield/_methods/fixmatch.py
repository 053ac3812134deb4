import torch
from pydantic import Field

from afield._methods.base import Losses, Method, Needs
from afield._methods.step import Step


class FixMatch(Method):
    """Teach a distorted image its plain view's confident label (Sohn et al., 2020)."""

    class Config(Method.Config):
        threshold: float = Field(0.95, ge=0, le=1)
        weight: float = Field(1.0, ge=0)

    config: Config
    needs = Needs(unlabeled=True, backbone_passes=True)

    def forward(self, step: Step) -> Losses:
        parts = (step.source, step.unlabeled)
        domains = torch.cat([rows.domains for rows in parts])
        with torch.no_grad():
            weak = torch.cat([rows.inputs for rows in parts])
            guess = step.run(weak, domains, styled=False, update_statistics=True)
            confidence, labels = guess.logits.softmax(1).max(1)
            kept = (confidence >= self.config.threshold).float()
        is_unlabeled = torch.arange(len(domains), device=domains.device) >= len(step.source)
        strong = torch.cat([rows.strong_view() for rows in parts])
        # The model will meet plain images, so the distorted ones stay out of its statistics.
        logits = step.run(strong, domains, across=is_unlabeled, update_statistics=False).logits
        step.log("kept_share", kept[len(step.source) :].mean())
        return {
            "pseudo": self.config.weight * (kept * step.task_loss(logits, labels, "none")).mean()
        }
