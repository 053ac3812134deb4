"""A backbone, a neck and a head."""

from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from afield._store.architecture import Architecture
from afield._store.model import FittedModel
from afield._torch_engine.backbones import Backbone
from afield._torch_engine.tensors import as_tensors


class _BestPart(nn.Module):
    """The last output is the largest of several, since the unknown is not one class."""

    def __init__(self, parts: int) -> None:
        super().__init__()
        self._parts = parts

    def forward(self, logits: Tensor) -> Tensor:
        known, parts = logits[:, : -self._parts], logits[:, -self._parts :]
        return torch.cat([known, parts.amax(1, keepdim=True)], 1)


class Network(nn.Module):
    def __init__(self, backbone: Backbone, architecture: Architecture) -> None:
        super().__init__()
        self.backbone, self.architecture = backbone, architecture
        self.neck, self.head = nn.Sequential(), nn.Sequential()
        width = architecture.width
        for units in architecture.neck:
            self.neck.extend(
                [nn.Linear(width, units, bias=False), nn.BatchNorm1d(units), nn.LeakyReLU()]
            )
            width = units
        if architecture.standardize:
            self.neck.append(nn.BatchNorm1d(width))
        self.width = width  # of the features that methods see
        for units in architecture.head:
            self.head.extend([nn.Linear(width, units), nn.ReLU()])
            width = units
        self.head.append(nn.Linear(width, architecture.outputs + architecture.unknown_parts - 1))
        if architecture.unknown_parts > 1:
            self.head.append(_BestPart(architecture.unknown_parts))

    def features(self, embedded: Tensor) -> Tensor:
        """What methods see of the backbone's output."""
        if self.architecture.normalize:
            embedded = functional.normalize(embedded) * self.architecture.width**0.5
        features: Tensor = self.neck(embedded)
        return features

    def classify(self, embedded: Tensor) -> tuple[Tensor, Tensor]:
        """The features and logits that follow from the backbone's output."""
        features = self.features(embedded)
        return features, self.head(features)

    def rows(self, embedded: Tensor) -> Tensor:
        """What reaches the last layer."""
        rows: Tensor = self.head[: self.architecture.last_layer](self.features(embedded))
        return rows

    def logits(self, rows: Tensor) -> Tensor:
        logits: Tensor = self.head[self.architecture.last_layer :](rows)
        return logits

    def embedding(self, embedded: Tensor) -> Tensor:
        """The features at unit length, for matching by cosine."""
        return functional.normalize(self.features(embedded))


def network_of(backbone: Backbone | None, model: FittedModel) -> Network:
    """A saved model as one module, for what needs gradients or a graph, or else its last layers."""
    with torch.device("meta"):
        network = Network(cast(Backbone, backbone), model.card.architecture)
    network.load_state_dict(as_tensors(model.layers()), strict=False, assign=True)
    return network.to(backbone.mean.device if backbone else "cpu").eval().requires_grad_(False)
