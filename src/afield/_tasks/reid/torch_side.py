"""Re-identification in the training loop and in an ONNX file."""

from torch import Tensor

from afield._store.model import FittedModel
from afield._tasks.classification.torch_side import consistency, loss
from afield._torch_engine.network import Network

__all__ = ["consistency", "loss", "outputs"]  # the identities are trained as classes


def outputs(network: Network, model: FittedModel, features: Tensor) -> tuple[Tensor, ...]:
    return (network.embedding(features),)
