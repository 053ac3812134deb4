"""Tags in the training loop and in an ONNX file."""

import torch
from torch import Tensor
from torch.nn import functional

from afield._settings import TrainConfig
from afield._store.model import FittedModel
from afield._tasks.linear.torch_side import at_any_site, reduced
from afield._tasks.multilabel.model import UNSURE_BELOW
from afield._torch_engine.network import Network


def loss(logits: Tensor, targets: Tensor, reduction: str, *, config: TrainConfig) -> Tensor:
    """The mean over an image's tags. One that is uncertain adds nothing."""
    wanted = torch.lerp(targets.nan_to_num(), targets.new_tensor(0.5), config.label_smoothing)
    losses = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    return reduced((losses * ~targets.isnan()).mean(1), reduction)


def consistency(logits: Tensor, other_logits: Tensor, temperature: float) -> Tensor:
    """Each tag's Kullback-Leibler divergence, in both directions."""
    ours, theirs = logits / temperature, other_logits / temperature
    return ((ours.sigmoid() - theirs.sigmoid()) * (ours - theirs)).mean()


def outputs(
    network: Network, model: FittedModel, features: Tensor, site: Tensor | None = None
) -> tuple[Tensor, ...]:
    return at_any_site(_by_one_head, model, network.rows(features), site)


def _by_one_head(model: FittedModel, logits: Tensor) -> list[Tensor]:
    probabilities = logits.sigmoid()
    tags = probabilities >= torch.tensor(model.card.thresholds)
    confidence = torch.where(tags, probabilities, 1 - probabilities).amin(1)
    return [tags.long(), confidence, probabilities, confidence < UNSURE_BELOW]
