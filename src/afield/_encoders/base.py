"""What the rest of afield knows of a backbone, and of the engine that runs it."""

import abc
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np

from afield._arrays import Array, unit_rows
from afield._errors import RunError
from afield._images.decoding import Decoding
from afield._ranks import Ranks
from afield._settings import ModelConfig
from afield._store.architecture import BackboneSpec, Preprocessing
from afield._store.card import Card
from afield._store.model import FittedModel, Tensors
from afield._store.tensors import digest_of_tensors

if TYPE_CHECKING:
    from onnx import ModelProto

_Rows = TypeVar("_Rows", bound=Any)
BATCH, HEAT_GRID = 16, 28
_LARGEST = 1e9
_DECIDING = {"backbone", "pretrained", "weights", "image_size", "last_stride"}


def key_of(model: ModelConfig) -> str:
    """Equal for settings that give the same encoder."""
    return model.model_dump_json(include={*_DECIDING, *Decoding.model_fields})


def checked_features(features: _Rows) -> _Rows:
    if len(features) and not abs(features).max() < _LARGEST:
        raise RunError(
            "The backbone gives numbers out of all range: its weights are damaged, or its"
            " training diverged."
        )
    return features


class Encoder(abc.ABC):
    """Turns uint8 images (N, H, W, 3) into float32 features (N, width)."""

    engine: "Engine"
    spec: BackboneSpec
    preprocessing: Preprocessing
    last_stride: int
    parts: Sequence["Encoder"]  # itself, unless it joins several. Each has its own cached features.

    @property
    @abc.abstractmethod
    def width(self) -> int: ...

    @abc.abstractmethod
    def encode_part(self, pixels: Array, steady: bool) -> Array:
        """Kernels are chosen by batch size and round differently.

        With `steady`, an image gets the same features to the last digit in any company.
        """

    def encode(self, pixels: Array) -> Array:
        return self.join([part.encode_part(pixels, steady=False) for part in self.parts])

    def join(self, features: Sequence[Array]) -> Array:
        """Its features, from those of its parts."""
        return features[0] if len(features) == 1 else np.hstack([*map(unit_rows, features)])

    @abc.abstractmethod
    def tensors(self) -> Tensors:
        """Its weights, as a saved model holds them."""

    def digest(self) -> str:
        return digest_of_tensors(self.tensors())

    @abc.abstractmethod
    def heat_maps(self, model: FittedModel, pixels: Array) -> Array:
        """Where in each image the prediction comes from, as a square grid from 0 to 1."""

    @abc.abstractmethod
    def to_onnx(
        self, model: FittedModel, outputs: Callable[..., Any], names: Sequence[str], example: Array
    ) -> "ModelProto":
        """The whole model as one graph. `outputs` is the function of its task's `TorchSide`."""

    @abc.abstractmethod
    def reads_text(self) -> bool:
        """Whether it is the image half of a model that was published with a text half."""

    @abc.abstractmethod
    def text_directions(self, texts: list[str]) -> Array:
        """A row for each text. Its product with an image's features is how well the two match."""

    @abc.abstractmethod
    def operations_an_image(self) -> float: ...

    @abc.abstractmethod
    def transformer_blocks(self) -> int:
        """0 for any other kind of network."""

    @abc.abstractmethod
    def has_batch_norm(self) -> bool: ...


class Engine(abc.ABC):
    """A library that runs backbones, on one device and in one precision."""

    name: str
    device: str  # such as cpu or cuda:0
    precision: Literal["fp32", "bf16", "int8"]

    @property
    def is_int8(self) -> bool:
        return self.precision == "int8"

    def for_training(self) -> "Engine":
        """The one that has gradients, on the same device."""
        return self

    @property
    def device_type(self) -> str:
        return self.device.partition(":")[0]

    @abc.abstractmethod
    def running(self) -> AbstractContextManager[Ranks]:
        """Joins the job's other processes, and leaves the caller's random state as it was."""

    @abc.abstractmethod
    def is_out_of_memory(self, error: BaseException) -> bool: ...

    @abc.abstractmethod
    def pretrained(self, model: ModelConfig, seed: int) -> Encoder:
        """The same object each time, which nothing may change. `seed` is for random weights."""

    @abc.abstractmethod
    def saved(self, folder: Path, card: Card, tensors: Tensors) -> Encoder: ...

    @abc.abstractmethod
    def head_to_onnx(
        self, model: FittedModel, outputs: Callable[..., Any], names: Sequence[str]
    ) -> "ModelProto":
        """As `Encoder.to_onnx`, but of all that follows the input "features"."""

    @abc.abstractmethod
    def operations_a_second(self) -> float:
        """Measured just now."""
