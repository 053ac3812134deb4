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
    """Has a folder for each part of a backbone, which any model with that part shares."""

    def __init__(self, backbone: Backbone, hardware: Hardware, *, writes: bool) -> None:
        self._folders = [_folder_of(part, hardware) for part in backbone.parts]
        self.writes = writes

    @classmethod
    def if_filled(cls, backbone: Backbone, hardware: Hardware) -> "FeatureCache | None":
        """To read what training left. Predicting adds nothing, so it never fills a disk."""
        if not os.path.isdir(cache_folder()):
            return None
        cache = cls(backbone, hardware, writes=False)
        return cache if any(map(os.path.isdir, cache._folders)) else None

    def holds(self, key: str, part: int = 0) -> bool:
        return os.path.exists(self._folders[part] / key)

    def read(self, key: str, part: int = 0) -> bytes | None:
        with contextlib.suppress(OSError):
            content = (self._folders[part] / key).read_bytes()
            if content[-4:] == _checksum(key, content[:-4]):
                return content[:-4]
        return None

    def write(self, key: str, row: bytes, part: int = 0) -> None:
        # The checksum exposes a torn write, and a run can do without its cache.
        if self.writes:
            with contextlib.suppress(OSError):
                self._folders[part].mkdir(parents=True, exist_ok=True)
                (self._folders[part] / key).write_bytes(row + _checksum(key, row))


def _folder_of(backbone: Backbone, hardware: Hardware) -> Path:
    identity = (
        _VERSION,
        backbone.spec.model_dump_json(exclude_defaults=True),
        backbone.preprocessing.model_dump_json(exclude_defaults=True),
        digest_of_tensors(backbone.stored_state()),
        hardware.device.type,
        hardware.precision,
        backbone.last_stride,
    )
    return cache_folder() / "features" / hashlib.sha256(repr(identity).encode()).hexdigest()[:32]


def _checksum(key: str, row: bytes) -> bytes:
    return zlib.crc32(key.encode() + row).to_bytes(4)
