"""Where in an image an answer comes from, with no library for gradients.

A transformer's summary is a sum of what attention brought it from each patch. So the answer's
slope is followed back along the summary's own row, and each patch gets what it added that way.
"""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from afield._arrays import Array, log_softmax, softmax
from afield._encoders.base import HEAT_GRID
from afield._onnx_engine.transformer import Block, Transformer
from afield._store.model import FittedModel

BLOCKS = 4  # the last ones, over which a class token gathers
_STEP, _GELU = 1e-3, 1.702  # the second makes a sigmoid nearly GELU's gate


def slope_of_answer(model: FittedModel, features: Array) -> Array:
    """Of its log-odds, by small steps, which suits any neck and head."""
    steps = _STEP * features.std() * np.eye(len(features) + 1, len(features), -1)
    logits = model.logits(model.neck.rows(features + steps))
    best, scaled = int(logits[0].argmax()), logits / model.card.temperature
    others = np.delete(scaled, best, 1)
    odds = scaled[:, best] - (others - log_softmax(others))[:, 0]
    is_rejected = model.card.decide(logits[:1])[0] == logits.shape[1]
    slope: Array = (odds[1:] - odds[0]) * (-1 if is_rejected else 1)
    return slope.astype(np.float32)


def from_tokens(model: Transformer, streams: Sequence[Array], slope: Array) -> Array:
    """What each token adds. `streams` enter the last blocks, and `slope` is of the summary."""
    found = np.zeros(len(streams[0]))
    pairs = list(zip(model.blocks[::-1], streams[::-1], strict=False))
    for index, (block, tokens) in enumerate(pairs[: 1 if model.summary == "probe" else None]):
        normed = _normed(tokens)
        query = block.queries.logits(normed[0]).reshape(model.heads, -1)
        attention = softmax(_by_head(normed, block.keys.weight, query))
        values = block.values.weight.reshape(len(normed[0]), model.heads, -1)
        brought = np.einsum("hw,whd->hd", attention @ normed, values).ravel() + block.values.bias
        row = block.mixing.logits(brought) + (0 if model.summary == "probe" else tokens[0])
        if model.ending and not index:
            slope = _before_norm(row + _mlp(block, row), model.ending.weight @ slope)
        slope = slope + _before_mlp(block, row, slope)
        sought = (block.mixing.weight @ slope).reshape(model.heads, -1)
        found += (attention * _by_head(normed - normed.mean(0), block.values.weight, sought)).sum(0)
    return found


def as_map(tokens: Array, grid: tuple[int, int]) -> Array:
    """Single patches are noisy, so each is averaged with those around it."""
    patches = np.pad(tokens[-grid[0] * grid[1] :].reshape(grid), 1, "edge")
    smooth = np.lib.stride_tricks.sliding_window_view(patches, (3, 3)).mean((2, 3))
    image = Image.fromarray(smooth.astype(np.float32))
    return np.asarray(image.resize((HEAT_GRID, HEAT_GRID), Image.Resampling.BILINEAR))


def _by_head(normed: Array, weight: Array, directions: Array) -> Array:
    """For each head and token, that layer's output along the head's direction."""
    found: Array = (normed @ (weight.reshape(-1, *directions.shape) * directions).sum(2)).T
    return found


def _normed(rows: Array) -> Array:
    centred = rows - rows.mean(-1, keepdims=True)
    normed: Array = centred / centred.std(-1, keepdims=True).clip(min=1e-3)
    return normed


def _before_norm(row: Array, slope: Array) -> Array:
    normed = _normed(row)
    found: Array = (slope - slope.mean() - normed * (normed * slope).mean()) / max(row.std(), 1e-3)
    return found


def _gate(block: Block, row: Array) -> tuple[Array, Array]:
    wide = block.widening.logits(_normed(row))
    return wide, (1 + np.tanh(_GELU * wide / 2)) / 2


def _mlp(block: Block, row: Array) -> Array:
    return block.narrowing.logits(np.multiply(*_gate(block, row)))


def _before_mlp(block: Block, row: Array, slope: Array) -> Array:
    wide, gate = _gate(block, row)
    slope = block.narrowing.weight @ slope * gate * (1 + _GELU * wide * (1 - gate))
    return _before_norm(row, block.widening.weight @ slope)
