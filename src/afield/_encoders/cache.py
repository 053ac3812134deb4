"""A frozen encoder's features on disk, found by the image's content."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from afield._arrays import Array
from afield._encoders.base import Encoder
from afield._encoders.row_cache import RowCache
from afield._files import cache_folder

_VERSION = 3  # raise it when decoding, an augmentation or encoding gives other numbers


def cache_file() -> Path:
    return cache_folder() / "features.sqlite"


class FeatureCache:
    """Keeps each part of an encoder apart, so that any model with that part shares its rows."""

    def __init__(self, encoder: Encoder, *, writes: bool) -> None:
        self._prefixes = [_name_of(part) for part in encoder.parts]
        self._rows, self.writes = RowCache(cache_file(), writes=writes), writes

    @classmethod
    def if_filled(cls, encoder: Encoder) -> "FeatureCache | None":
        """To read what training left. Predicting adds nothing, so it never fills a disk."""
        if not os.path.isfile(cache_file()):
            return None
        cache = cls(encoder, writes=False)
        return cache if any(map(cache._rows.holds_any, cache._prefixes)) else None

    def holds(self, key: str, part: int) -> bool:
        return self._rows.holds(self._prefixes[part] + key)

    def read(self, key: str, part: int) -> Array | None:
        content = self._rows.read(self._prefixes[part] + key)
        return np.frombuffer(content, np.float32) if content else None

    def write(self, rows: Mapping[str, Array], part: int) -> None:
        self._rows.write({self._prefixes[part] + key: row.tobytes() for key, row in rows.items()})


def _name_of(encoder: Encoder) -> str:
    identity = (
        _VERSION,
        encoder.spec.model_dump_json(exclude_defaults=True),
        encoder.preprocessing.model_dump_json(exclude_defaults=True),
        encoder.digest(),
        encoder.last_stride,
        encoder.engine.name,
        encoder.engine.device_type,
        encoder.engine.precision,
    )
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:16]
