"""Re-identification in the training loop and in an ONNX file."""

from torch import Tensor
from torch.nn import functional

from afield._settings import TrainConfig
from afield._store.model import FittedModel
from afield._tasks.classification import torch_side as classes
from afield._torch_engine.network import Network

consistency = classes.consistency


def loss(logits: Tensor, targets: Tensor, reduction: str, *, config: TrainConfig) -> Tensor:
    """Identities are classes. An image's cosine to its own must beat the others by the margin."""
    margins = config.cosine_margin * functional.one_hot(targets, logits.shape[1])
    return classes.loss(logits - config.cosine_scale * margins, targets, reduction, config=config)


def outputs(network: Network, model: FittedModel, features: Tensor) -> tuple[Tensor, ...]:
    return (network.embedding(features),)
