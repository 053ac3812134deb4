"""The engine of a CPU. It runs the default backbones itself, and hands any other to torch's."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from afield._encoders.base import Encoder, Engine, key_of
from afield._encoders.cache import cache_file
from afield._encoders.onnx_runtime import open_session
from afield._errors import UserError
from afield._onnx_engine.encoder import Joined, Single
from afield._ranks import Ranks, launched
from afield._settings import PHOTO_BACKBONE, TEXT_BACKBONE, ModelConfig
from afield._store.card import Card
from afield._store.model import FittedModel, Tensors

if TYPE_CHECKING:
    from onnx import ModelProto

_NAMES = (PHOTO_BACKBONE, TEXT_BACKBONE)
_PRODUCT_SIDE = 768
_USEFUL_SHARE = {"fp32": 0.8, "int8": 0.5}  # of a large matrix product's speed, that a pass reaches
_NOT_OURS = (LookupError, TypeError, ValueError, StopIteration)


class OnnxEngine(Engine):
    name, device = "onnxruntime", "cpu"

    def __init__(self, precision: Literal["fp32", "int8"], torch: Callable[[], Engine]) -> None:
        """`torch` opens the other engine, which takes seconds and may never be needed."""
        self.precision, self._open_torch = precision, torch
        self._torch: Engine | None = None
        self._running: contextlib.ExitStack | None = None
        self._encoders: dict[str, Encoder] = {}

    def for_training(self) -> Engine:
        if self._torch is None:
            self._torch = self._open_torch()
            if self._running is not None:
                self._running.enter_context(self._torch.running())
        return self._torch

    @contextlib.contextmanager
    def running(self) -> Iterator[Ranks]:
        if self._torch or launched():
            with self.for_training().running() as ranks:
                yield ranks
            return
        try:
            with contextlib.ExitStack() as self._running:
                yield Ranks()
        finally:
            self._running = None

    def is_out_of_memory(self, error: BaseException) -> bool:
        return self._torch.is_out_of_memory(error) if self._torch else type(error) is MemoryError

    def pretrained(self, model: ModelConfig, seed: int) -> Encoder:
        names = model.backbones
        is_ours = {*names} <= {*_NAMES} and len({*names}) == len(names)
        if is_ours and model.pretrained and not model.weights and model.last_stride == 2:
            with contextlib.suppress(*_NOT_OURS):
                return self._pretrained(model)
        return self.for_training().pretrained(model, seed)

    def saved(self, folder: Path, card: Card, tensors: Tensors) -> Encoder:
        """What it cannot make sense of goes to torch, which opens it or names the damage."""
        shape = card.architecture
        parts = shape.backbone.parts or [(shape.backbone, card.preprocessing)]
        prefixes = [f"{n}." for n in range(len(parts))] if shape.backbone.parts else [""]
        if all(s.name in _NAMES and p.size == card.preprocessing.size for s, p in parts):
            with contextlib.suppress(*_NOT_OURS):
                # Predicting alone starts no cache.
                writes, own = cache_file().is_file(), []
                for (spec, how), prefix in zip(parts, prefixes, strict=True):
                    mine = {k[len(prefix) :]: v for k, v in tensors.items() if k.startswith(prefix)}
                    own.append(Single(self, spec, how, mine, writes=writes))
                    own[-1].check()
                if (
                    encoder := Joined(own) if shape.backbone.parts else own[0]
                ).width == shape.width:
                    return encoder
        return self.for_training().saved(folder, card, tensors)

    def head_to_onnx(
        self, model: FittedModel, outputs: Callable[..., Any], names: Sequence[str]
    ) -> "ModelProto":
        return self.for_training().head_to_onnx(model, outputs, names)

    def operations_a_second(self) -> float:
        from afield._onnx_engine.graph import Graph

        graph, seconds, shape = Graph(), [], (_PRODUCT_SIDE, _PRODUCT_SIDE)
        kind, operator = (np.uint8, "MatMulInteger") if self.is_int8 else (np.float32, "MatMul")
        weight = np.ones(shape, np.int8 if self.is_int8 else kind)
        product = graph(operator, graph.input("rows", kind, *shape), weight)
        session = open_session(graph.finished({"product": product}).SerializeToString())
        for rows in [np.ones(shape, kind)] * 8:
            began = time.perf_counter()
            session.run(None, {"rows": rows})
            seconds.append(time.perf_counter() - began)
        return _USEFUL_SHARE[self.precision] * 2 * _PRODUCT_SIDE**3 / float(np.median(seconds))

    def _pretrained(self, model: ModelConfig) -> Encoder:
        if key_of(model) not in self._encoders:
            first, *others = model.backbones
            encoder: Single | Joined
            if others:
                parts = [self._pretrained(model.model_copy(update={"backbone": first}))]
                sized = model.model_copy(update={"image_size": parts[0].preprocessing.size})
                parts += [
                    self._pretrained(sized.model_copy(update={"backbone": n})) for n in others
                ]
                encoder = Joined([part for own in parts for part in own.parts])  # type: ignore[misc]
            else:
                encoder = Single(self, *_read(first, model), writes=True)
                encoder.check()
            sized = model.model_copy(update={"image_size": encoder.preprocessing.size})
            self._encoders |= {key_of(model): encoder, key_of(sized): encoder}
        return self._encoders[key_of(model)]


def _read(name: str, model: ModelConfig) -> Any:
    from afield._encoders.downloads import cannot_get
    from afield._onnx_engine import published

    try:
        return published.read(name, model)
    except (UserError, *_NOT_OURS):
        raise
    except FileNotFoundError as error:  # a copy that lacks its processor, or has other weight files
        raise LookupError from error
    except Exception as error:  # the Hub's client has errors with no common base
        raise cannot_get(name, error) from None
