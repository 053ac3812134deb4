"""The backbones that afield defines itself."""

from collections import OrderedDict

from torch import nn

from afield._data.decode import Size
from afield._model.architecture import Preprocessing
from afield._model.osnet import OSNet

PREPROCESSING = {
    "alexnet": Preprocessing(size=(224, 224)),
    "osnet": Preprocessing(size=(256, 128)),
    "digits": Preprocessing(size=(28, 28), mean=(0.5, 0.5, 0.5), deviation=(0.5, 0.5, 0.5)),
}
DIGITS_WIDTH = 100


class DigitsEncoder(nn.Sequential):
    """The small encoder of Domain Separation Networks."""

    style_sites = ("stage1", "stage2")

    def __init__(self, size: Size, channels: int = 48, batch_norm: bool = False) -> None:
        # Padded where two unpadded stages would leave next to nothing.
        padding = 0 if min(size) >= 28 else 2
        height, width = (((side - 4 + 2 * padding) // 2 - 4 + 2 * padding) // 2 for side in size)

        def stage(inputs: int, outputs: int) -> nn.Module:
            norm = nn.BatchNorm2d(outputs) if batch_norm else nn.Identity()
            return nn.Sequential(
                nn.Conv2d(inputs, outputs, 5, padding=padding), nn.MaxPool2d(2), norm, nn.ReLU()
            )

        code = nn.Sequential(
            nn.Flatten(),
            nn.Linear(channels * height * width, DIGITS_WIDTH),
            nn.BatchNorm1d(DIGITS_WIDTH) if batch_norm else nn.Identity(),
            nn.ReLU(),
        )
        super().__init__(OrderedDict(stage1=stage(3, 32), stage2=stage(32, channels), code=code))


def build(name: str, size: Size) -> nn.Module:
    if name == "digits":
        return DigitsEncoder(size)
    if name == "osnet":
        return OSNet()
    from torchvision.models import alexnet

    network: nn.Module = alexnet(weights=None)
    network.classifier = network.get_submodule("classifier")[:-1]  # type: ignore[index]
    return network


def download_alexnet() -> dict[str, object]:
    from torchvision.models import AlexNet_Weights

    return dict(AlexNet_Weights.IMAGENET1K_V1.get_state_dict(weights_only=True, check_hash=True))
