"""A frozen backbone's features, computed once and kept on disk by content."""

import contextlib
import hashlib
import os
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from afield._console import log, progress
from afield._data.dataset import Item
from afield._data.decode import Unreadable, decode
from afield._data.parallel import attempt_each, chunks
from afield._engine.ranks import Ranks
from afield._model.backbones import Backbone
from afield._model.hardware import Hardware
from afield._model.inference import BATCH, Embedder
from afield._model.tensor_file import digest_of_tensors

_VERSION = 1  # raise it when decoding or embedding gives other numbers


def cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("AFIELD_CACHE") or Path(base) / "afield")


class FeatureStore:
    reads_disk = False

    def __init__(self, backbone: Backbone, hardware: Hardware, ranks: Ranks) -> None:
        self._backbone, self._hardware, self._ranks = backbone, hardware, ranks
        identity = (
            _VERSION,
            backbone.spec.model_dump_json(),
            backbone.preprocessing.model_dump_json(),
            digest_of_tensors(backbone.state_dict()),
            hardware.device.type,
            hardware.precision,
            *["last stride 1"] * (backbone.last_stride == 1),
        )
        self._folder = (
            cache_folder() / "features" / hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
        )
        self._features: dict[str, bytes] = {}

    def admit(self, files: Mapping[str, str]) -> dict[str, str]:
        mine = sorted(files)[self._ranks.rank :: self._ranks.count]
        found = {digest: row for digest in mine if (row := self._read(digest))}
        if found:
            log.info(f"Features of {len(found):,} images come from the cache.")
        unreadable = self._compute(
            {digest: files[digest] for digest in mine if digest not in found}, found
        )
        for their_features, their_unreadable in self._ranks.gather((found, dict(unreadable))):
            self._features |= their_features
            unreadable |= their_unreadable
        return unreadable

    def count_missing(self, digests: Iterable[str]) -> int:
        return sum(not os.path.exists(self._folder / digest) for digest in digests)

    def fetch(self, items: Sequence[Item]) -> Tensor:
        joined = bytearray().join(self._features[item.digest] for item in items)
        return torch.frombuffer(joined, dtype=torch.float32).view(len(items), -1)

    def _compute(self, files: Mapping[str, str], found: dict[str, bytes]) -> dict[str, str]:
        if not files:
            return {}
        unreadable: dict[str, str] = {}
        embed, size = Embedder(self._backbone, self._hardware), self._backbone.preprocessing.size
        decoded = zip(
            files, attempt_each(lambda path: decode(path, size), files.values()), strict=True
        )
        with progress("Computing features", len(files)) as advance:
            for chunk in chunks(decoded, BATCH):
                unreadable |= {
                    digest: str(why) for digest, why in chunk if isinstance(why, Unreadable)
                }
                if good := {
                    digest: pixels for digest, pixels in chunk if not isinstance(pixels, Unreadable)
                }:
                    features = embed(
                        torch.from_numpy(np.stack(list(good.values()))).permute(0, 3, 1, 2)
                    )
                    for digest, row in zip(good, features.cpu().numpy(), strict=True):
                        found[digest] = row.tobytes()
                        self._write(digest, found[digest])
                advance(len(chunk))
        return unreadable

    def _read(self, digest: str) -> bytes | None:
        with contextlib.suppress(OSError):
            content = (self._folder / digest).read_bytes()
            if content[-4:] == _checksum(digest, content[:-4]):
                return content[:-4]
        return None

    def _write(self, digest: str, row: bytes) -> None:
        # The checksum exposes a torn write, and a run can do without its cache.
        with contextlib.suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / digest).write_bytes(row + _checksum(digest, row))


def _checksum(digest: str, row: bytes) -> bytes:
    return zlib.crc32(digest.encode() + row).to_bytes(4)
