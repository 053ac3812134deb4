"""The one way from an image to its features: from the cache, or else through the encoder."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from afield._arrays import Array
from afield._encoders.base import BATCH, Encoder
from afield._encoders.cache import FeatureCache
from afield._images.augmentations import augmented
from afield._images.decode import Source, Unreadable, decode, digest_of
from afield._images.parallel import attempt_each

_MOST_WAITING = 4096  # cached rows that may wait behind a batch that is still filling


class Picture(NamedTuple):
    source: Source
    digest: str | None = None  # worked out if the cache needs it
    augmentation: int | None = None  # its number, which needs the digest

    @property
    def key(self) -> str:
        return f"{self.digest}" + ("" if self.augmentation is None else f"-{self.augmentation}")


class _Pending(NamedTuple):
    picture: Picture
    rows: dict[int, Array]  # by part of the encoder
    pixels: dict[int, Array]  # for each part that has yet to see it


class Extractor:
    def __init__(self, encoder: Encoder, cache: FeatureCache | None) -> None:
        self._encoder, self._cache = encoder, cache
        # A resumed run must get the same rows, whichever of them had reached the cache.
        self._steady = cache is not None and cache.writes

    def count_missing(self, pictures: Iterable[Picture]) -> list[int]:
        """How many would pass each part of the encoder."""
        parts = range(len(self._encoder.parts))
        keys = {(part, _seen_by(part, picture).key) for picture in pictures for part in parts}
        missing = Counter(p for p, key in keys if not (self._cache and self._cache.holds(key, p)))
        return [missing[part] for part in parts]

    def rows(self, pictures: Iterable[Picture]) -> Iterator[Array | Unreadable]:
        """One for each picture, in order."""
        waiting: list[_Pending | Unreadable] = []
        decoded = 0
        for found in attempt_each(self._look_up, pictures):
            waiting.append(found)
            decoded += isinstance(found, _Pending) and bool(found.pixels)
            if decoded in (0, BATCH) or len(waiting) == _MOST_WAITING:
                yield from self._computed(waiting)
                waiting, decoded = [], 0
        yield from self._computed(waiting)

    def _look_up(self, picture: Picture) -> _Pending:
        cache = self._cache if isinstance(picture.source, str) else None
        if cache is not None:
            picture = picture._replace(digest=picture.digest or digest_of(str(picture.source)))
        found, pixels = _Pending(picture, {}, {}), None
        for part in range(len(self._encoder.parts)):
            _, digest, number = own = _seen_by(part, picture)
            if cache is not None and (row := cache.read(own.key, part)) is not None:
                found.rows[part] = row
                continue
            if pixels is None:
                pixels = decode(picture.source, self._encoder.preprocessing, digest)
            found.pixels[part] = (
                pixels if number is None else augmented(pixels, str(digest), number)
            )
        return found

    def _computed(self, found: list[_Pending | Unreadable]) -> Iterator[Array | Unreadable]:
        parts = self._encoder.parts
        for part, encoder in enumerate(parts):
            unseen = [own for own in found if isinstance(own, _Pending) and part in own.pixels]
            if not unseen:
                continue
            rows = encoder.encode_part(np.stack([own.pixels[part] for own in unseen]), self._steady)
            for own, row in zip(unseen, rows, strict=True):
                own.rows[part] = row
            if self._cache is not None:
                named = (own for own in unseen if own.picture.digest)
                self._cache.write(
                    {_seen_by(part, o.picture).key: o.rows[part] for o in named}, part
                )
        for entry in found:
            if isinstance(entry, Unreadable):
                yield entry
            else:
                yield self._encoder.join([entry.rows[part][None] for part in range(len(parts))])[0]


def _seen_by(part: int, picture: Picture) -> Picture:
    """Only the first part sees an augmentation, so they cost no more with several parts."""
    return picture._replace(augmentation=None) if part else picture
