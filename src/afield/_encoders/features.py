"""The features of a run's images, computed once by all ranks together and held in memory."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Self

import numpy as np

from afield._arrays import Array, batches
from afield._console import log, progress
from afield._encoders.base import Encoder
from afield._encoders.cache import FeatureCache
from afield._encoders.extractor import Extractor, Picture
from afield._encoders.plain import plain_features
from afield._errors import UserError
from afield._images.decode import Unreadable
from afield._ranks import Ranks
from afield._store.dataset import Item

_ROWS_AT_ONCE = 4096


class Features:
    are_preloaded = True  # so that using every image's features costs no further pass

    def __init__(self, encoder: Encoder, ranks: Ranks, cache: FeatureCache | None) -> None:
        self.encoder, self.ranks, self._extractor = encoder, ranks, Extractor(encoder, cache)
        self._rows: dict[str, Array] = {}
        self._is_for_a_run = cache is not None and cache.writes

    @classmethod
    def cached(cls, encoder: Encoder, ranks: Ranks) -> Self:
        return cls(encoder, ranks, FeatureCache(encoder, writes=True))

    def plain(self, own_images: int) -> Array:
        """Of plain images, to set beside that many of a domain's own."""
        return plain_features(self.encoder, own_images, cached=self.are_preloaded)

    def preload(self, files: Mapping[str, str]) -> dict[str, str]:
        """Takes a path for each digest. Returns the reason for each digest that is unreadable."""
        return self._take_in((Picture(path, digest) for digest, path in files.items()), "images")

    def count_missing(self, pictures: Iterable[Picture]) -> list[int]:
        absent = (picture for picture in pictures if picture.key not in self._rows)
        return self.ranks.gather(self._extractor.count_missing(absent))[0]

    def of(self, items: Sequence[Item]) -> Array:
        return self._fetch([Picture(item.path, item.digest) for item in items], "images")

    def in_batches(self, items: Sequence[Item]) -> Iterator[Array]:
        """One batch at the least. The logits of many images would not fit in memory at once."""
        return (self.of(items[part]) for part in batches(len(items) or 1, _ROWS_AT_ONCE))

    def of_augmented(self, pictures: Sequence[Picture]) -> Array:
        return self._fetch(pictures, "augmented images")

    def _fetch(self, pictures: Sequence[Picture], kind: str) -> Array:
        unreadable = self._take_in(pictures, kind)
        for picture in (own for own in pictures if own.key in unreadable):
            raise UserError(
                f"Cannot read {picture.source!s} any more: {unreadable[picture.key]}. Put it back"
                " as it was."
            )
        rows = [self._rows[picture.key] for picture in pictures]
        return np.stack(rows) if rows else np.empty((0, self.encoder.width), np.float32)

    def _take_in(self, pictures: Iterable[Picture], kind: str) -> dict[str, str]:
        if not (new := {own.key: own for own in pictures if own.key not in self._rows}):
            return {}
        mine = [new[key] for key in sorted(new)[self.ranks.rank :: self.ranks.count]]
        if self._is_for_a_run and (cached := len(mine) - max(self._extractor.count_missing(mine))):
            log.info(f"Features of {cached:,} {kind} come from the cache.")
        found, unreadable = {}, {}
        with progress(f"Features of {kind}", len(mine)) as advance:
            for picture, row in zip(mine, self._computed(mine), strict=True):
                if isinstance(row, Unreadable):
                    unreadable[picture.key] = str(row)
                else:
                    found[picture.key] = row
                advance()
        for their_rows, their_unreadable in self.ranks.gather((found, dict(unreadable))):
            self._rows |= their_rows
            unreadable |= their_unreadable
        return unreadable

    def _computed(self, pictures: Sequence[Picture]) -> Iterator[Array | Unreadable]:
        return self._extractor.rows(pictures)
