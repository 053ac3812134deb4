"""The one way from an image to its features: from the cache, or else through the backbone."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from afield._data.decode import Pixels, Source, Unreadable, decode, digest_of
from afield._data.parallel import attempt_each
from afield._data.views import view_of
from afield._features.cache import FeatureCache
from afield._features.embedder import BATCH, Embedder
from afield._model.backbones import Backbone
from afield._model.hardware import Hardware

Row = bytes  # of float32, which is how the cache holds it and how ranks share it
_MOST_WAITING = 4096  # cached rows that may wait behind a batch that is still filling


class Picture(NamedTuple):
    source: Source
    digest: str | None = None  # worked out if the cache needs it
    view: int | None = None  # the number of an altered view, which needs the digest

    @property
    def key(self) -> str:
        return f"{self.digest}" if self.view is None else f"{self.digest}-{self.view}"


class _Decoded(NamedTuple):
    picture: Picture
    pixels: Pixels


class Extractor:
    def __init__(self, backbone: Backbone, hardware: Hardware, cache: FeatureCache | None) -> None:
        self._embed, self._preprocessing = Embedder(backbone, hardware), backbone.preprocessing
        self._cache = cache

    def count_missing(self, pictures: Iterable[Picture]) -> int:
        """How many would pass the backbone."""
        return sum(self._cache is None or picture.key not in self._cache for picture in pictures)

    def rows(self, pictures: Iterable[Picture]) -> Iterator[Row | Unreadable]:
        """One for each picture, in order."""
        waiting: list[Row | Unreadable | _Decoded] = []
        decoded = 0
        for found in attempt_each(self._look_up, pictures):
            waiting.append(found)
            decoded += isinstance(found, _Decoded)
            if decoded in (0, BATCH) or len(waiting) == _MOST_WAITING:
                yield from self._computed(waiting)
                waiting, decoded = [], 0
        yield from self._computed(waiting)

    def _look_up(self, picture: Picture) -> Row | _Decoded:
        if self._cache is not None and isinstance(picture.source, str):
            picture = picture._replace(digest=picture.digest or digest_of(picture.source))
            if row := self._cache.read(picture.key):
                return row
        wanted = self._preprocessing
        pixels = decode(picture.source, wanted.size, wanted.pad, wanted.value_range)
        if picture.view is not None:
            pixels = view_of(pixels, str(picture.digest), picture.view)
        return _Decoded(picture, pixels)

    def _computed(self, found: list[Row | Unreadable | _Decoded]) -> Iterator[Row | Unreadable]:
        if pixels := [entry.pixels for entry in found if isinstance(entry, _Decoded)]:
            batch = torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2)
            features = iter(self._embed(batch).cpu().numpy())
        for entry in found:
            if not isinstance(entry, _Decoded):
                yield entry
                continue
            row: Row = next(features).tobytes()
            if self._cache is not None and entry.picture.digest:
                self._cache.write(entry.picture.key, row)
            yield row


def stacked(rows: Sequence[Row]) -> Tensor:
    return torch.frombuffer(bytearray().join(rows), dtype=torch.float32).view(len(rows), -1)
