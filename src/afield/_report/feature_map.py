"""Two coordinates for each image, near each other where their features are (t-SNE)."""

import hashlib

import numpy as np

from afield._arrays import Array
from afield._encoders.cache import cache_file
from afield._encoders.row_cache import RowCache
from afield._report.charts import spread


def flatten(features: Array) -> Array:
    """It takes seconds, and every round of labels asks for the same, so the cache keeps it."""
    cache = RowCache(cache_file(), writes=cache_file().is_file())
    key = f"map-{len(features)}-{hashlib.sha256(features.tobytes()).hexdigest()}"
    if (content := cache.read(key)) is None:
        from sklearn.manifold import TSNE

        mapping = TSNE(perplexity=min(30, len(features) / 4), max_iter=500, random_state=0)
        places = np.stack([spread(axis) for axis in mapping.fit_transform(features).T], 1)
        cache.write({key: (content := places.astype("<f4").tobytes())})
    return np.frombuffer(content, "<f4").reshape(-1, 2).astype(float)
