"""What each layer's inputs are usually like, from pictures that are drawn for the purpose.

They are none of the user's, so a model holds nothing of those, and all runs share their features.
"""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from afield._arrays import Array
from afield._encoders.onnx_runtime import open_session
from afield._onnx_engine.graph import Graph
from afield._onnx_engine.int8 import Channels, channels_for
from afield._onnx_engine.network import Network, patch_tokens
from afield._onnx_engine.transformer import Patches, Transformer

_PICTURES, _SIDE = 12, 224
_SUMMARIES = ("Mean", "Max", "Min")
_LEAST_AFTER_GELU = 0.5  # a unit that no picture excites may well fire on a real image


def calibrate(patches: Patches, model: Transformer) -> dict[str, Channels]:
    height, width = (patches.side * length for length in patches.grid)
    network = Network(graph := Graph(), model)
    image = graph.input("images", np.uint8, 1, height, width, 3)
    network.summary_of(patch_tokens(graph, image, patches))
    summaries = {
        name: graph("Concat", *(graph(f"Reduce{own}", rows, [0]) for own in _SUMMARIES), axis=0)
        for name, (_, rows) in network.inputs.items()
    }
    if not summaries:
        return {}
    session = open_session(graph.finished(summaries).SerializeToString())
    pictures = (np.asarray(_shapes(n).resize((width, height)))[None] for n in range(_PICTURES))
    found = zip(*(session.run(None, {image: own}) for own in pictures), strict=True)
    return {
        name: channels_for(layer, *_mean_and_reach(np.array(own), name.endswith("narrowing")))
        for (name, (layer, _)), own in zip(network.inputs.items(), found, strict=True)
    }


def _mean_and_reach(summaries: Array, is_after_gelu: bool) -> tuple[Array, Array]:
    mean, high, low = summaries[:, 0].mean(0), summaries[:, 1].max(0), summaries[:, 2].min(0)
    if is_after_gelu:
        return mean, high.clip(min=_LEAST_AFTER_GELU)
    return mean, np.maximum(high - mean, mean - low)


def _shapes(number: int) -> Image.Image:
    """Shapes of all sizes on top of each other, which have the statistics of a photo."""
    random = np.random.default_rng(number)
    saturation = random.random()

    def colour() -> tuple[int, ...]:
        mixed = saturation * random.integers(256, size=3) + (1 - saturation) * random.integers(256)
        return tuple(map(int, mixed))

    pen = ImageDraw.Draw(image := Image.new("RGB", (_SIDE, _SIDE), colour()))
    for kind in random.integers(3, size=12 * 4 ** (number % 4)):
        centre = random.uniform(0, _SIDE, 2)
        radii = random.uniform(0.3, 1, 2) * min(12 / random.uniform(0.01, 1) ** 0.6, 200)
        corners = (centre + radii * random.normal(size=(4, 2))).ravel().tolist()
        if kind == 0:
            pen.ellipse([*(centre - radii), *(centre + radii)], colour())
        elif kind == 1:
            pen.polygon(corners, colour())
        else:
            pen.line(corners[:4], colour(), 2)
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(random.uniform(0, 2))))
    grain = random.normal(0, random.uniform(0, 10), pixels.shape)
    return Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8))
