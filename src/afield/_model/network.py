"""A backbone, a neck and a head."""

from torch import Tensor, nn

from afield._model.architecture import Architecture
from afield._model.backbones import Backbone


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
        self.width = width  # of the features that methods see
        for units in architecture.head:
            self.head.extend([nn.Linear(width, units), nn.ReLU()])
            width = units
        self.head.append(nn.Linear(width, architecture.outputs))

    def classify(self, embedded: Tensor) -> tuple[Tensor, Tensor]:
        """The features and logits that follow from the backbone's output."""
        features = self.neck(embedded)
        return features, self.head(features)
