"""The engine that runs any backbone on any device, through torch."""

import contextlib
import copy
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from afield._arrays import Array
from afield._encoders.base import Encoder, Engine, key_of
from afield._encoders.weight_names import OF_INT8
from afield._errors import UserError
from afield._files import damaged
from afield._settings import ModelConfig
from afield._store.card import Card
from afield._store.model import FittedModel, Tensors
from afield._store.run_folder import CARD
from afield._torch_engine import text
from afield._torch_engine.activation_store import ActivationStore
from afield._torch_engine.backbones import Backbone, combine, load_backbone, rebuild_backbone
from afield._torch_engine.embedder import channels_first, embed
from afield._torch_engine.export import to_onnx
from afield._torch_engine.hardware import choose_hardware, is_out_of_memory
from afield._torch_engine.heat import heat_maps
from afield._torch_engine.network import network_of
from afield._torch_engine.randomness import own_generators, seed_torch
from afield._torch_engine.ranks import TorchRanks, joining
from afield._torch_engine.sites import token_blocks
from afield._torch_engine.tensors import as_arrays, as_tensors

_USEFUL_SHARE = 0.6  # of the speed of a large matrix product, that a network reaches
_PRODUCT_SIDES = {"cpu": 768, "cuda": 4096, "mps": 2048}


class TorchEncoder(Encoder):
    engine: "TorchEngine"

    def __init__(self, engine: "TorchEngine", backbone: Backbone) -> None:
        self.engine, self.backbone = engine, engine.hardware.place(backbone).eval()
        self.spec, self.preprocessing = backbone.spec, backbone.preprocessing
        self.last_stride = backbone.last_stride
        self.parts = [self if p is backbone else engine.encoder_of(p) for p in backbone.parts]

    @property
    def width(self) -> int:
        return self.backbone.width

    def encode_part(self, pixels: Array, steady: bool) -> Array:
        if self.backbone.training:  # the loop sets that on a frozen one too
            self.backbone.eval()
        features = embed(self.backbone, self.engine.hardware, channels_first(pixels), steady)
        return features.cpu().numpy()

    def tensors(self) -> Tensors:
        return as_arrays(self.backbone.stored_state())

    def heat_maps(self, model: FittedModel, pixels: Array) -> Array:
        images = channels_first(pixels).contiguous().to(self.engine.hardware.device) / 255
        return heat_maps(network_of(self.backbone, model), model.card, images).numpy()

    def to_onnx(
        self, model: FittedModel, outputs: Callable[..., Any], names: Sequence[str], example: Array
    ) -> Any:
        # The exporter wants the weights in the usual order, and `place` made them channels-last.
        network = network_of(self.backbone, model).to(memory_format=torch.contiguous_format)
        return to_onnx(network, model, outputs, names, example)

    def reads_text(self) -> bool:
        return text.reads_text(self.backbone)

    def text_directions(self, texts: list[str]) -> Array:
        return text.TextTower(self.backbone).directions(texts).numpy()

    def operations_an_image(self) -> float:
        with FlopCounterMode(display=False) as counter:
            rows = len(self.backbone.dry_pass())
        return float(counter.get_total_flops() / rows)

    def transformer_blocks(self) -> int:
        return len(token_blocks(self.backbone))

    def has_batch_norm(self) -> bool:
        return any(isinstance(layer, torch.nn.BatchNorm2d) for layer in self.backbone.modules())


class TorchEngine(Engine):
    name = "torch"

    def __init__(self, device: str = "auto", precision: str = "auto") -> None:
        self.hardware = choose_hardware(device, precision)
        self.device, self.precision = str(self.hardware.device), self.hardware.precision
        self._backbones: dict[str, Backbone] = {}
        self._encoders: dict[Backbone, TorchEncoder] = {}
        self._activations: dict[tuple[Backbone, int], ActivationStore] = {}

    @contextlib.contextmanager
    def running(self) -> Iterator[TorchRanks]:
        device = self.hardware.device
        with joining(device) as ranks, own_generators(device), torch.enable_grad():
            yield ranks

    def is_out_of_memory(self, error: BaseException) -> bool:
        return is_out_of_memory(error)

    def pretrained(self, model: ModelConfig, seed: int) -> TorchEncoder:
        return self.encoder_of(self._frozen(model, seed))

    def saved(self, folder: Path, card: Card, tensors: Tensors) -> TorchEncoder:
        shape = card.architecture
        tensors = {name: own for name, own in tensors.items() if f".{OF_INT8}" not in f".{name}"}
        try:
            with torch.random.fork_rng(devices=[]):
                backbone = rebuild_backbone(shape.backbone, card.preprocessing, as_tensors(tensors))
            if shape.last_stride == 1:
                backbone.drop_last_stride()
            # Some settings fail only in use.
            blank = torch.zeros(1, 3, *card.preprocessing.size)
            if backbone.float().eval().requires_grad_(False)(blank).shape != (1, shape.width):
                raise ValueError("its backbone has another width")
        except UserError:
            raise
        except Exception as error:  # a library can reject an untrusted config in any way
            raise damaged(folder / CARD, error) from None
        return self.encoder_of(backbone)

    def head_to_onnx(
        self, model: FittedModel, outputs: Callable[..., Any], names: Sequence[str]
    ) -> Any:
        example = np.ones((2, model.card.architecture.width), np.float32)
        return to_onnx(network_of(None, model), model, outputs, names, example)

    def operations_a_second(self) -> float:
        side, seconds = _PRODUCT_SIDES[self.device_type], []
        matrix = torch.ones(side, side, device=self.hardware.device)
        for _ in range(8):
            began = time.perf_counter()
            with self.hardware.autocast():
                (matrix @ matrix)[0, 0].item()
            seconds.append(time.perf_counter() - began)
        return _USEFUL_SHARE * 2 * side**3 / sorted(seconds)[len(seconds) // 2]

    def encoder_of(self, backbone: Backbone) -> TorchEncoder:
        if backbone not in self._encoders:
            self._encoders[backbone] = TorchEncoder(self, backbone)
        return self._encoders[backbone]

    def backbone_to_train(self, model: ModelConfig, seed: int) -> Backbone:
        if len(model.backbones) > 1:
            raise UserError("Several backbones together cannot be trained. Add --freeze.")
        if key_of(model) not in self._backbones:
            return self._load(model, seed)
        return copy.deepcopy(self._backbones[key_of(model)]).requires_grad_(True)

    def activations(
        self, model: ModelConfig, seed: int, blocks: int, memory_gb: float
    ) -> ActivationStore:
        """What that many last blocks of the frozen backbone take."""
        if (key := (self.pretrained(model, seed).backbone, blocks)) not in self._activations:
            self._activations[key] = ActivationStore(*key, self.hardware, memory_gb)
        return self._activations[key]

    def _frozen(self, model: ModelConfig, seed: int) -> Backbone:
        if key_of(model) not in self._backbones:
            if len(model.backbones) > 1:
                backbone = combine(model, lambda part: self._frozen(part, seed))
            else:
                backbone = self._load(model, seed)
            backbone.requires_grad_(False)
            sized = model.model_copy(update={"image_size": backbone.preprocessing.size})
            self._backbones |= {key_of(model): backbone, key_of(sized): backbone}
        return self._backbones[key_of(model)]

    def _load(self, model: ModelConfig, seed: int) -> Backbone:
        seed_torch(self.hardware.device, seed, "backbone")
        return load_backbone(model)
