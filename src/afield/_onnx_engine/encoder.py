"""A default backbone as a graph for one image, which all cores run on an image each."""

import hashlib
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

from afield._arrays import Array
from afield._encoders.base import HEAT_GRID, Encoder, Engine, checked_features
from afield._encoders.cache import cache_file
from afield._encoders.onnx_runtime import open_session, threads
from afield._encoders.row_cache import RowCache
from afield._encoders.weight_names import OF_INT8
from afield._onnx_engine import heat
from afield._onnx_engine.int8 import Channels
from afield._onnx_engine.transformer import Patches, Transformer, described
from afield._store.architecture import BackboneSpec, Preprocessing
from afield._store.model import FittedModel, Tensors
from afield._store.tensors import digest_of_tensors

if TYPE_CHECKING:
    from onnx import ModelProto

    from afield._onnx_engine.graph import Graph

_VERSION = 1  # raise it when the graph or the calibration changes


class OnnxEncoder(Encoder):
    """What a single backbone and several joined ones have in common."""

    last_stride = 2
    parts: Sequence["Single"]

    def heat_maps(self, model: FittedModel, pixels: Array) -> Array:
        maps = np.zeros((len(pixels), HEAT_GRID, HEAT_GRID), np.float32)
        ends = np.cumsum([part.width for part in self.parts])[:-1]
        for found, image in zip(maps, pixels, strict=True):
            passes = [part.with_streams(image) for part in self.parts]
            slope = heat.slope_of_answer(model, self.join([own[0] for own in passes])[0])
            for part, (row, *streams), own in zip(
                self.parts, passes, np.split(slope, ends), strict=True
            ):
                found += part.heat(streams, own / np.linalg.norm(row))
        maps = np.nan_to_num(maps, posinf=0).clip(min=0)
        return np.asarray(maps / maps.max((1, 2), keepdims=True, initial=1e-30))

    def to_onnx(
        self, model: FittedModel, outputs: Callable[..., Any], names: Sequence[str], example: Array
    ) -> "ModelProto":
        from afield._encoders.exporting import an_image_at_a_time, chained
        from afield._onnx_engine.graph import Graph

        graph = Graph()
        image = graph.input("images", np.uint8, 1, *example.shape[1:])
        rows = [part.add_to(graph, image)[0] for part in self.parts]
        if len(rows) > 1:
            rows = [graph("Concat", *(graph("LpNormalization", own) for own in rows), axis=1)]
        head = self.engine.for_training().head_to_onnx(model, outputs, names)
        return an_image_at_a_time(chained(graph.finished({"features": rows[0]}), head))

    def has_batch_norm(self) -> bool:
        return False


class Single(OnnxEncoder):
    def __init__(
        self,
        engine: Engine,
        spec: BackboneSpec,
        preprocessing: Preprocessing,
        tensors: Tensors,
        *,
        writes: bool,
    ) -> None:
        """Raises as `described` does. `writes` lets it keep its graph in the cache."""
        self.engine, self.spec, self.preprocessing, self.parts = engine, spec, preprocessing, [self]
        self._weights = {k: own for k, own in tensors.items() if not k.startswith(OF_INT8)}
        self._saved = {k: own for k, own in tensors.items() if k.startswith(OF_INT8)}
        self._cache, self._is_int8 = RowCache(cache_file(), writes=writes), engine.is_int8
        self._sessions: dict[int, Any] = {}

    @property
    def width(self) -> int:
        return next(int(v.shape[-1]) for k, v in self._weights.items() if "position_embed" in k)

    def encode_part(self, pixels: Array, steady: bool) -> Array:
        """Whole images share out better than the operators of one do, and never meet each other."""
        workers = min(threads(), len(pixels))
        run = partial(self._run, self._session(is_alone=2 * workers <= threads()), ["features"])
        with ThreadPoolExecutor(max(workers, 1)) as pool:
            rows = [own for (own,) in (pool.map if workers > 1 else map)(run, pixels)]
        return checked_features(np.vstack([np.empty((0, self.width), np.float32), *rows]))

    def with_streams(self, image: Array) -> list[Array]:
        session = self._session(is_alone=1 not in self._sessions)
        return self._run(session, None, image)

    def heat(self, streams: Sequence[Array], slope: Array) -> Array:
        patches, model = self._described
        return heat.as_map(heat.from_tokens(model, streams, slope), patches.grid)

    def tensors(self) -> Tensors:
        return self._weights | self._calibration

    def digest(self) -> str:
        return self._digest_of_weights + digest_of_tensors(self._calibration)

    def reads_text(self) -> bool:
        return bool(self.spec.config["model_type"] == "siglip_vision_model")

    def text_directions(self, texts: list[str]) -> Array:
        from afield._onnx_engine.text import directions

        return directions(self.spec.name, texts)

    def operations_an_image(self) -> float:
        blocks, side = self.transformer_blocks(), self.spec.config.get("patch_size", 16)
        tokens = (self.preprocessing.size[0] // side) * (self.preprocessing.size[1] // side)
        return float(blocks * tokens * self.width * (24 * self.width + 4 * tokens))

    def transformer_blocks(self) -> int:
        return int(self.spec.config.get("num_hidden_layers", 12))

    def add_to(self, graph: "Graph", image: str) -> list[str]:
        """Its features, and then the streams that `heat` takes."""
        from afield._onnx_engine.network import Network, patch_tokens

        (patches, model), arrays = self._described, self._calibration
        names = {name.rpartition(".")[0] for name in arrays} if self._is_int8 else ()
        channels = {
            name.removeprefix(OF_INT8): Channels(*(arrays[f"{name}.{k}"] for k in Channels._fields))
            for name in names
        }
        network = Network(graph, model, channels)
        features = network.summary_of(patch_tokens(graph, image, patches))
        return [features, *network.streams[-heat.BLOCKS :]]

    def check(self) -> None:
        """Raises as `described` does. A graph in the cache has passed before."""
        if not self._content:
            raise ValueError("it has no graph")

    @cached_property
    def _described(self) -> tuple[Patches, Transformer]:
        return described(self.spec, self.preprocessing, self._weights)

    @cached_property
    def _digest_of_weights(self) -> str:
        return digest_of_tensors(self._weights)

    @cached_property
    def _calibration(self) -> dict[str, Array]:
        def made() -> bytes:
            from afield._onnx_engine.calibration import calibrate

            found = calibrate(*self._described)
            return safetensors.numpy.save(
                {
                    f"{OF_INT8}{name}.{key}": array
                    for name, own in found.items()
                    for key, array in own._asdict().items()
                }
            )

        if self._saved or not self._is_int8:
            return self._saved
        return safetensors.numpy.load(self._kept(self._digest_of_weights, made))

    @cached_property
    def _content(self) -> bytes:
        def made() -> bytes:
            from afield._onnx_engine.graph import Graph

            graph = Graph()
            image = graph.input("images", np.uint8, 1, *self.preprocessing.size, 3)
            features, *streams = self.add_to(graph, image)
            outputs = {"features": features} | {f"stream{n}": s for n, s in enumerate(streams)}
            content: bytes = graph.finished(outputs).SerializeToString()
            del self._described  # which is as large as the weights
            return content

        return self._kept(self.digest(), made) if self._is_int8 else made()

    def _kept(self, digest: str, make: Callable[[], bytes]) -> bytes:
        about = _VERSION, digest, self.spec.model_dump_json(), self.preprocessing.model_dump_json()
        key = f"int8-{hashlib.sha256(repr(about).encode()).hexdigest()}"
        if (content := self._cache.read(key)) is None:
            content = make()
            if self._cache.has_room_for(content):
                self._cache.write({key: content})
        return content

    def _session(self, is_alone: bool) -> Any:
        if (count := threads() if is_alone else 1) not in self._sessions:
            self._sessions[count] = open_session(self._content, count)
        return self._sessions[count]

    @staticmethod
    def _run(session: Any, outputs: list[str] | None, image: Array) -> list[Array]:
        found: list[Array] = session.run(outputs, {"images": np.ascontiguousarray(image[None])})
        return found


class Joined(OnnxEncoder):
    """Several backbones that see the same pixels, with their features side by side."""

    def __init__(self, parts: Sequence[Single]) -> None:
        self.parts, self.engine, self.preprocessing = parts, parts[0].engine, parts[0].preprocessing
        self.spec = BackboneSpec.joining([(own.spec, own.preprocessing) for own in parts])

    @property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    def encode_part(self, pixels: Array, steady: bool) -> Array:
        return self.encode(pixels)

    def tensors(self) -> Tensors:
        return {f"{n}.{k}": v for n, own in enumerate(self.parts) for k, v in own.tensors().items()}

    def reads_text(self) -> bool:
        return False

    def text_directions(self, texts: list[str]) -> Array:
        raise NotImplementedError("Only one of its parts reads text.")

    def operations_an_image(self) -> float:
        return sum(part.operations_an_image() for part in self.parts)

    def transformer_blocks(self) -> int:
        return 0
