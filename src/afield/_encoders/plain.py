"""The features of images of one plain colour."""

import hashlib

import numpy as np

from afield._arrays import Array, batches
from afield._encoders.base import BATCH, Encoder
from afield._encoders.cache import FeatureCache
from afield._images.plain import plain_image

_FEWEST_IMAGES, _MOST_IMAGES, _OPERATIONS = 96, 768, 2e11


def plain_features(encoder: Encoder, *, cached: bool) -> Array:
    """Of many plain images, or fewer for a costly encoder. `cached` suits one that is frozen."""
    count = np.clip(
        _OPERATIONS // max(encoder.operations_an_image(), 1), _FEWEST_IMAGES, _MOST_IMAGES
    )
    cache, found = FeatureCache(encoder, writes=True) if cached else None, []
    for numbers in map(range(int(count)).__getitem__, batches(int(count), BATCH)):
        pixels = np.stack([plain_image(number, encoder.preprocessing) for number in numbers])
        key, parts = f"plain-{hashlib.sha256(pixels.tobytes()).hexdigest()[:32]}", []
        for index, part in enumerate(encoder.parts):
            if cache is None or (rows := cache.read(key, index)) is None:
                rows = part.encode_part(pixels, steady=False)
                if cache is not None:
                    cache.write({key: rows}, index)
            parts.append(rows.reshape(len(pixels), -1))
        found.append(encoder.join(parts))
    return np.vstack(found)
