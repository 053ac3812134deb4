"""A frozen backbone's features on disk, found by the image's content."""

import contextlib
import hashlib
import os
import zlib
from pathlib import Path

from afield._model.backbones import Backbone
from afield._model.hardware import Hardware
from afield._model.tensor_file import digest_of_tensors

_VERSION = 2  # raise it when decoding, a view or embedding gives other numbers


def cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("AFIELD_CACHE") or Path(base) / "afield")


class FeatureCache:
    def __init__(self, backbone: Backbone, hardware: Hardware, *, writes: bool) -> None:
        identity = (
            _VERSION,
            backbone.spec.model_dump_json(exclude_defaults=True),
            backbone.preprocessing.model_dump_json(exclude_defaults=True),
            digest_of_tensors(backbone.stored_state()),
            hardware.device.type,
            hardware.precision,
            backbone.last_stride,
        )
        name = hashlib.sha256(repr(identity).encode()).hexdigest()[:32]
        self._folder, self._writes = cache_folder() / "features" / name, writes

    @classmethod
    def if_filled(cls, backbone: Backbone, hardware: Hardware) -> "FeatureCache | None":
        """To read what training left. Predicting adds nothing, so it never fills a disk."""
        if not os.path.isdir(cache_folder()):
            return None
        cache = cls(backbone, hardware, writes=False)
        return cache if os.path.isdir(cache._folder) else None

    def __contains__(self, key: str) -> bool:
        return os.path.exists(self._folder / key)

    def read(self, key: str) -> bytes | None:
        with contextlib.suppress(OSError):
            content = (self._folder / key).read_bytes()
            if content[-4:] == _checksum(key, content[:-4]):
                return content[:-4]
        return None

    def write(self, key: str, row: bytes) -> None:
        # The checksum exposes a torn write, and a run can do without its cache.
        if self._writes:
            with contextlib.suppress(OSError):
                self._folder.mkdir(parents=True, exist_ok=True)
                (self._folder / key).write_bytes(row + _checksum(key, row))


def _checksum(key: str, row: bytes) -> bytes:
    return zlib.crc32(key.encode() + row).to_bytes(4)
