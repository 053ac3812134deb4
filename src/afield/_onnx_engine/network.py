"""A transformer's pass over one image or text, as a graph of ONNX's standard operators."""

from collections.abc import Mapping

import numpy as np
from onnx import TensorProto

from afield._arrays import Array, product
from afield._linear import Linear
from afield._onnx_engine.graph import Graph
from afield._onnx_engine.int8 import Channels, rounded
from afield._onnx_engine.transformer import Block, Patches, Transformer


def patch_tokens(graph: Graph, image: str, patches: Patches) -> str:
    """From uint8 (1, H, W, 3) to (tokens, width)."""
    side, (down, across), layer, class_token = patches
    whole = graph("Slice", image, [0, 0], [down * side, across * side], [1, 2])
    cut = graph("Transpose", graph("Reshape", whole, [down, side, across, -1]), perm=[0, 2, 1, 3])
    rows = graph("Cast", graph("Reshape", cut, [down * across, -1]), to=TensorProto.FLOAT)
    tokens = graph("Add", graph("MatMul", rows, layer.weight), layer.bias)
    return tokens if class_token is None else graph("Concat", class_token, tokens, axis=0)


class Network:
    """In int8 if it is given the `channels` of its layers.

    Attributes:
        streams: The tokens as they enter each block.
        inputs: In floats, each wide layer by its name, with what it is applied to.
    """

    def __init__(
        self, graph: Graph, model: Transformer, channels: Mapping[str, Channels] | None = None
    ) -> None:
        self._graph, self._model, self._channels = graph, model, channels or {}
        self._width = len(model.blocks[0].keys.weight)
        self.streams: list[str] = []
        self.inputs: dict[str, tuple[Linear, str]] = {}

    def summary_of(self, tokens: str) -> str:
        """(1, width)."""
        for index, block in enumerate(self._model.blocks[:-1]):
            self.streams.append(tokens)
            tokens = self._graph("Add", tokens, self._attention(tokens, block, f"{index}."))
            tokens = self._graph("Add", tokens, self._mlp(tokens, block, f"{index}."))
        self.streams.append(tokens)
        row = self._attention_of_one(tokens, last := self._model.blocks[-1])
        row = self._graph("Add", row, self._mlp(row, last, None))
        ending = self._model.ending
        return self._graph("Gemm", self.normed(row), *ending) if ending else row

    def normed(self, tokens: str, channels: Channels | None = None) -> str:
        mean, scale = channels or (np.zeros(self._width), np.ones(self._width))
        epsilon = self._model.epsilon
        return self._graph("LayerNormalization", tokens, 1 / scale, -mean / scale, epsilon=epsilon)

    def _attention(self, tokens: str, block: Block, at: str) -> str:
        graph, heads = self._graph, self._model.heads
        joined = Linear(*map(np.hstack, zip(*block[:3], strict=True)))
        split = graph("Reshape", self._after_norm(tokens, joined, f"{at}heads"), [0, 3 * heads, -1])
        split = graph("Transpose", split, perm=[1, 0, 2])
        queries, keys, values = graph.several(3, "Split", split, num_outputs=3)
        scores = graph("MatMul", queries, graph("Transpose", keys, perm=[0, 2, 1]))
        found = graph("MatMul", graph("Softmax", scores), values)
        found = graph("Reshape", graph("Transpose", found, perm=[1, 0, 2]), [0, -1])
        if not (channels := self._channels.get(f"{at}mixing")):
            return self._in_floats(found, block.mixing, f"{at}mixing")
        found = graph("Mul", graph("Sub", found, channels.mean), 1 / channels.scale)
        return self._in_int8(found, *rounded(block.mixing, channels, is_centred=True))

    def _attention_of_one(self, tokens: str, block: Block) -> str:
        """With one query, the keys' and values' layers go on that side, and see no token."""
        graph, heads, width = self._graph, self._model.heads, self._width
        row = graph("Gather", tokens, [-1 if self._model.summary == "last" else 0])
        query = graph("Reshape", graph("Gemm", self.normed(row), *block.queries), [heads, 1, -1])
        sought = graph("MatMul", query, block.keys.weight.T.reshape(heads, -1, width))
        normed = self.normed(tokens)
        scores = graph("Gemm", graph("Reshape", sought, [heads, width]), normed, transB=1)
        found = graph("Reshape", graph("MatMul", graph("Softmax", scores), normed), [heads, 1, -1])
        found = graph("MatMul", found, block.values.weight.reshape(width, heads, -1).swapaxes(0, 1))
        bias = product(block.values.bias, block.mixing.weight) + block.mixing.bias
        found = graph("Gemm", graph("Reshape", found, [1, width]), block.mixing.weight, bias)
        return found if self._model.summary == "probe" else graph("Add", row, found)

    def _mlp(self, tokens: str, block: Block, at: str | None) -> str:
        graph, name = self._graph, at and f"{at}narrowing"
        wide = self._after_norm(tokens, block.widening, at and f"{at}widening")
        wide = graph("Gelu", wide, approximate=self._model.gelu)
        if not name or not (channels := self._channels.get(name)):
            return self._in_floats(wide, block.narrowing, name)
        wide = graph("Mul", wide, 1 / channels.scale)
        weight, steps, bias = rounded(block.narrowing, channels, is_centred=False)
        if not self._model.has_outlier_tokens:
            return self._in_int8(wide, weight, steps, bias)
        spans = graph("Sub", graph("ReduceMax", wide, [1]), graph("ReduceMin", wide, [1]))
        spans = graph("Max", spans, np.array(1e-12))
        found = self._in_int8(graph("Div", wide, spans), weight, steps, np.zeros_like(bias))
        return graph("Add", graph("Mul", found, spans), bias)

    def _after_norm(self, tokens: str, layer: Linear, name: str | None) -> str:
        if not name or not (channels := self._channels.get(name)):
            return self._in_floats(self.normed(tokens), layer, name)
        normed = self.normed(tokens, channels)
        return self._in_int8(normed, *rounded(layer, channels, is_centred=True))

    def _in_floats(self, rows: str, layer: Linear, name: str | None) -> str:
        if name:
            self.inputs[name] = layer, rows
        return self._graph("Gemm", rows, *layer)

    def _in_int8(self, rows: str, weight: Array, steps: Array, bias: Array) -> str:
        """onnxruntime joins these operators into one."""
        graph = self._graph
        whole, step, zero = graph.several(3, "DynamicQuantizeLinear", rows)
        sums = graph("MatMulInteger", whole, weight, zero, np.zeros(len(steps), np.int8))
        sums = graph("Cast", sums, to=TensorProto.FLOAT)
        return graph("Add", graph("Mul", sums, graph("Mul", step, steps)), bias)
