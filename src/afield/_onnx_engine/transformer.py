"""DINOv2 and the two halves of SigLIP as plain arrays, from their published weights.

int8 turns a change in a last digit into one in the second, so every constant must be exact.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from afield._arrays import Array, product
from afield._encoders.weight_names import INSIDE, comparable
from afield._linear import Linear
from afield._store.architecture import BackboneSpec, Preprocessing
from afield._store.model import Tensors

_MOST_TOKENS = 2048  # beyond which attention needs torch's kernel, which spares memory
_CUBIC = -0.75  # torch's constant for bicubic interpolation
_ACTIVATIONS = {"gelu": "none", "gelu_pytorch_tanh": "tanh"}
# What transformers takes for a key that config.json leaves out.
_USUAL: dict[str, Any] = {
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "layer_norm_eps": 1e-6,
}


class Block(NamedTuple):
    """Each layer holds the gain of the norm before it, and any layer scale after it."""

    queries: Linear  # already over the root of a head's width
    keys: Linear
    values: Linear
    mixing: Linear  # of the heads
    widening: Linear
    narrowing: Linear


class Transformer(NamedTuple):
    """Only one row leaves its last block, which therefore costs next to nothing."""

    blocks: list[Block]
    heads: int
    epsilon: float
    gelu: str  # the approximation, as ONNX names it
    summary: Literal["first", "last", "probe"]  # the token of that row. A probe is no token.
    ending: Linear | None  # after a last norm
    has_outlier_tokens: bool = False  # a few of which are hundreds of times as large as the rest


class Patches(NamedTuple):
    """From an image's bytes to its tokens."""

    side: int
    grid: tuple[int, int]
    layer: Linear  # whose bias has a row for each position
    class_token: Array | None


class Weights:
    """By name. Each must have the shape that is asked for, as a saved model may be damaged."""

    def __init__(self, config: Mapping[str, Any], read: Callable[[str], Array]) -> None:
        self.config, self._read = _USUAL | dict(config), read

    def array(self, name: str, *shape: int) -> Array:
        """-1 allows any length."""
        own = self._read(name)
        if not own.size or any(b not in (a, -1) for a, b in zip(own.shape, shape, strict=True)):
            raise ValueError(f"{name} has another shape")
        return own.astype(np.float32, copy=False)

    def linear(self, name: str, inputs: int, outputs: int = -1) -> Linear:
        weight = self.array(f"{name}.weight", outputs, inputs)
        return Linear(weight.T, self.array(f"{name}.bias", len(weight)))

    def after_norm(self, name: str, layer: Linear) -> Linear:
        gain, bias = (self.array(f"{name}.{own}", len(layer.weight)) for own in ("weight", "bias"))
        return Linear(gain[:, None] * layer.weight, product(bias, layer.weight) + layer.bias)

    def block(self, norms: list[str], attention: list[Linear], mlp: str) -> Block:
        width = len(attention[0].weight)
        if width % self.config["num_attention_heads"]:
            raise ValueError("its heads do not divide its width")
        queries, keys, values = (self.after_norm(norms[0], own) for own in attention[:3])
        widening = self.after_norm(norms[1], self.linear(f"{mlp}.fc1", width))
        narrowing = self.linear(f"{mlp}.fc2", len(widening.bias), width)
        queries = _scaled(queries, math.sqrt(self.config["num_attention_heads"] / width))
        return Block(queries, keys, values, attention[3], widening, narrowing)

    def constants(self, activation: str) -> tuple[int, float, str]:
        heads, epsilon = self.config["num_attention_heads"], self.config["layer_norm_eps"]
        if not (heads > 0 and 0 < epsilon < 1 and self.config["num_hidden_layers"] > 0):
            raise ValueError("its settings are out of range")
        return int(heads), epsilon, _ACTIVATIONS[self.config.get("hidden_act", activation)]


def described(
    spec: BackboneSpec, how: Preprocessing, tensors: Tensors
) -> tuple[Patches, Transformer]:
    """Raises a `LookupError`, a `TypeError` or a `ValueError` for what it cannot compute."""
    by_name = {comparable(name.removeprefix(INSIDE)): own for name, own in tensors.items()}
    if how.size[0] * how.size[1] > _MOST_TOKENS * spec.config.get("patch_size", 16) ** 2:
        raise ValueError("its images are too large")
    read = {"dinov2": _dinov2, "siglip_vision_model": _siglip_images}[spec.config["model_type"]]
    return read(Weights(spec.config, by_name.__getitem__), how)


def _dinov2(weights: Weights, how: Preprocessing) -> tuple[Patches, Transformer]:
    constants, token = weights.constants("gelu"), weights.array("embeddings.cls_token", 1, 1, -1)[0]
    width, blocks = token.size, []
    for at in (f"layers.{index}." for index in range(weights.config["num_hidden_layers"])):
        attention = [weights.linear(f"{at}attention.{own}_proj", width, width) for own in "qkvo"]
        block = weights.block([f"{at}norm1", f"{at}norm2"], attention, f"{at}mlp")
        first, second = (weights.array(f"{at}layer_scale{n}.lambda1", width) for n in (1, 2))
        blocks.append(
            block._replace(
                mixing=_scaled(block.mixing, first), narrowing=_scaled(block.narrowing, second)
            )
        )
    positions = weights.array("embeddings.position_embeddings", 1, -1, width)[0]
    patches = _patches(weights, "embeddings.patch_embeddings.projection", positions[1:], how)
    same = Linear(np.eye(width, dtype=np.float32), np.zeros(width, np.float32))
    return (
        patches._replace(class_token=token + positions[:1]),
        Transformer(blocks, *constants, "first", weights.after_norm("layernorm", same)),
    )


def _siglip_images(weights: Weights, how: Preprocessing) -> tuple[Patches, Transformer]:
    """Its pooling head is one more block, whose query is a constant."""
    positions = weights.array("embeddings.position_embedding.weight", -1, -1)
    constants, width = weights.constants("gelu_pytorch_tanh"), positions.shape[1]
    joined = weights.array("head.attention.in_proj_weight", 3 * width, width)
    biases = weights.array("head.attention.in_proj_bias", 3 * width)
    asking, *others = map(Linear, np.hsplit(joined.T, 3), np.split(biases, 3))
    query = product(weights.array("head.probe", 1, 1, width)[0, 0], asking.weight) + asking.bias
    mixing = weights.linear("head.attention.out_proj", width, width)
    attention = [Linear(np.zeros_like(asking.weight), query), *others, mixing]
    pooling = weights.block(["post_layernorm", "head.layernorm"], attention, "head.mlp")
    blocks = [*_siglip_blocks(weights, width), pooling]
    return (
        _patches(weights, "embeddings.patch_embedding", positions, how),
        Transformer(blocks, *constants, "probe", None, has_outlier_tokens=True),
    )


def siglip_texts(weights: Weights, width: int) -> Transformer:
    ending = weights.after_norm("final_layer_norm", weights.linear("head", width))
    constants = weights.constants("gelu_pytorch_tanh")
    return Transformer(_siglip_blocks(weights, width), *constants, "last", ending)


def _siglip_blocks(weights: Weights, width: int) -> list[Block]:
    names = ("q", "k", "v", "out")
    return [
        weights.block(
            [f"{at}layer_norm1", f"{at}layer_norm2"],
            [weights.linear(f"{at}self_attn.{own}_proj", width, width) for own in names],
            f"{at}mlp",
        )
        for at in (f"encoder.layers.{n}." for n in range(weights.config["num_hidden_layers"]))
    ]


def _patches(weights: Weights, name: str, positions: Array, how: Preprocessing) -> Patches:
    """The layer also does the preprocessing."""
    width, side = positions.shape[1], weights.config.get("patch_size", -1)
    kernels = weights.array(f"{name}.weight", width, 3, side, side)
    side = kernels.shape[2]
    if not all(grid := (how.size[0] // side, how.size[1] // side)) or how.bgr:
        raise ValueError("it cannot take such images")
    kernels = kernels.transpose(2, 3, 1, 0) / np.array(how.deviation, np.float32)[:, None]
    bias = weights.array(f"{name}.bias", width) - product(np.array(how.mean), kernels.sum((0, 1)))
    square = positions.reshape(math.isqrt(len(positions)), -1, width)
    down, across = (_bicubic(len(square), length) for length in grid)
    positions = product(across, np.tensordot(down.astype(float), square, 1)).reshape(-1, width)
    return Patches(side, grid, Linear(kernels.reshape(-1, width) / 255, bias + positions), None)


def _bicubic(before: int, after: int) -> Array:
    """The matrix that resamples a line."""
    places = (np.arange(after) + 0.5) * before / after - 0.5
    matrix = np.zeros((after, before), np.float32)
    for source in np.floor(places) + np.arange(-1, 3)[:, None]:
        gap = np.abs(places - source)
        near = ((_CUBIC + 2) * gap - _CUBIC - 3) * gap**2 + 1
        far = _CUBIC * (((gap - 5) * gap + 8) * gap - 4)
        columns = source.clip(0, before - 1).astype(int)
        matrix[np.arange(after), columns] += np.where(gap <= 1, near, far)
    return matrix


def _scaled(layer: Linear, factors: Array | float) -> Linear:
    return Linear(layer.weight * factors, layer.bias * factors)
