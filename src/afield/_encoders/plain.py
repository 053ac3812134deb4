"""The features of images of one plain colour."""

import functools

import numpy as np

from afield._arrays import Array, batches
from afield._encoders.base import BATCH, Encoder
from afield._encoders.cache import FeatureCache
from afield._images.decoding import Decoding
from afield._images.plain import plain_image

_FEWEST_IMAGES, _MOST_IMAGES, _TO_AN_IMAGE, _OPERATIONS = 96, 768, 4, 2e11
_VERSION = 1  # of `plain_image`, in the cache's keys


def plain_features(encoder: Encoder, own_images: int, *, cached: bool) -> Array:
    """To set beside that many images of a domain. `cached` suits an encoder that is frozen.

    A costly encoder gets fewer.
    """
    wanted = max(_TO_AN_IMAGE * own_images // BATCH * BATCH, 2 * _FEWEST_IMAGES)
    affordable = _OPERATIONS // max(encoder.operations_an_image(), 1)
    count = np.clip(min(wanted, affordable), _FEWEST_IMAGES, _MOST_IMAGES)
    cache, found = FeatureCache(encoder, writes=True) if cached else None, []
    for numbers in map(range(int(count)).__getitem__, batches(int(count), BATCH)):
        key, parts = f"plain-{_VERSION}-{numbers.start}-{numbers.stop}", []
        for index, part in enumerate(encoder.parts):
            if cache is None or (rows := cache.read(key, index)) is None:
                rows = part.encode_part(_batch(numbers, encoder.preprocessing), steady=False)
                if cache is not None:
                    cache.write({key: rows}, index)
            parts.append(rows.reshape(len(numbers), -1))
        found.append(encoder.join(parts))
    return np.vstack(found)


@functools.lru_cache(2 * _MOST_IMAGES // BATCH)
def _batch(numbers: range, how: Decoding) -> Array:
    """Drawing them costs more than a small network's pass, and a bench needs them for every run."""
    return np.stack([plain_image(number, how) for number in numbers])
