from typing import TYPE_CHECKING, Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from afield._needs import Needs
from afield._torch_engine.small_decoders import DECODERS
from afield._torch_engine.small_encoders import private_encoder
from afield._training.methods.base import Losses, Method
from afield._training.methods.step import Step
from afield.nn import DomainCritic, difference_loss, mmd_loss, reverse_gradient, scale_invariant_mse
from afield.nn._adversarial import reversal_ramp

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LARGEST_WHOLE, _SMALL_COPY = 40, (32, 32)
# The published weights assume a doubled error, summed over 32 rows a domain.
_RECONSTRUCTION_SCALE = 2 * 32


class Dsn(Method):
    """Separate what the domains share from what each keeps private (Bousmalis et al., 2016)."""

    class Config(Method.Config):
        alpha: float = Field(0.01, ge=0)  # reconstruction
        beta: float = Field(0.05, ge=0)  # difference; a tiny term, but 5 or 50 is no better
        gamma: float = Field(0.25, ge=0)  # similarity
        similarity: Literal["dann", "mmd", "both"] = "dann"
        reconstruction: Literal["scale_invariant", "mse", "l2"] = "scale_invariant"
        decoder: Literal["digits", "signs"] = "digits"
        padded: bool = True
        warmup: float = Field(0.1, ge=0, le=1)
        ramp: bool = False

    config: Config
    needs = Needs(target=True, pixels=True, trained_features=True)

    def build(self) -> None:
        width, whole = self.setting.width, self.setting.image_size
        self.size = whole if max(whole) <= _LARGEST_WHOLE else _SMALL_COPY
        self.private = nn.ModuleList(
            private_encoder(self.size, width, self.config.padded) for _ in ("source", "target")
        )
        self.decoder = DECODERS[self.config.decoder](width, self.size)
        self.critic = DomainCritic(width) if self.config.similarity != "mmd" else None

    def forward(self, step: Step) -> Losses:
        if step.progress < self.config.warmup:
            return {}
        config, main = self.config, step.main
        images, private = self._encode_privately(step)
        shared = [main.source.features, main.target.features]
        # A constant private code would satisfy the difference term for free.
        step.log("private_variance", torch.stack([code.var(0).mean() for code in private]).mean())

        losses = {}
        if config.alpha:
            error = (
                scale_invariant_mse
                if config.reconstruction == "scale_invariant"
                else functional.mse_loss
            )
            codes = main.features + torch.cat(private)
            decoded = [self._decode(step, own) for own in codes.split(main.sources)]
            total = error(decoded[0], images[0]) + error(decoded[1], images[1])
            scale = 1 if config.reconstruction == "mse" else _RECONSTRUCTION_SCALE
            losses["reconstruction"] = config.alpha * scale * total
        if config.beta:
            total = difference_loss(shared[0], private[0]) + difference_loss(shared[1], private[1])
            losses["difference"] = config.beta * total
        if config.gamma and self.critic is not None:
            strength = reversal_ramp(step.progress) if config.ramp else 1.0
            losses["domain"] = config.gamma * self.critic.loss(
                reverse_gradient(main.features, strength), main.is_target
            )
        if config.gamma and config.similarity != "dann":
            losses["mmd"] = config.gamma * mmd_loss(shared[0], shared[1])
        return losses

    def _encode_privately(self, step: Step) -> tuple[list[Tensor], list[Tensor]]:
        """The source's and the target's images at the decoder's size, and their private codes."""
        images = [rows.pixels() for rows in (step.source, step.target)]
        if images[0].shape[2:] != self.size:
            images = [
                functional.interpolate(x, self.size, mode="bilinear", antialias=True)
                for x in images
            ]
        images = [step.normalize(x) for x in images]
        with step.autocast():
            return images, [
                encode(x).float() for encode, x in zip(self.private, images, strict=True)
            ]

    def _decode(self, step: Step, code: Tensor) -> Tensor:
        with step.autocast():
            decoded: Tensor = self.decoder(code)
        return decoded.float()

    def draw(self, figure: "Figure", step: Step) -> None:
        images, codes = self._encode_privately(step)
        original, private, shared = torch.cat(images), torch.cat(codes), step.main.features
        views = {
            "original": original,
            "full": self._decode(step, shared + private),
            "shared only": self._decode(step, shared),
            "private only": self._decode(step, private),
        }
        # The loss ignores each image's offset, so take that from the original.
        level = original.mean((1, 2, 3), keepdim=True)
        low, high = (original.amin((1, 2, 3), keepdim=True), original.amax((1, 2, 3), keepdim=True))
        for half, (domain, first) in zip(
            figure.subfigures(1, 2, squeeze=False)[0],
            (("Source", 0), ("Target", len(step.source))),
            strict=True,
        ):
            half.suptitle(domain)
            for axes, (title, view) in zip(
                half.subplots(1, len(views)), views.items(), strict=True
            ):
                levelled = view - view.mean((1, 2, 3), keepdim=True) + level
                shown = ((levelled - low) / (high - low + 1e-6)).clamp(0, 1)
                column = (
                    shown[first : first + min(6, len(step.source))]
                    .permute(0, 2, 3, 1)
                    .flatten(0, 1)
                )
                axes.imshow(column.cpu().numpy())
                axes.set_title(title, fontsize=9)
                axes.axis("off")
