"""What a path turns out to hold."""

import re
import unicodedata
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, NamedTuple

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif"),
    *(".heic", ".heif", ".avif", ".ppm", ".pgm", ".pbm"),
)
Split = Literal["train", "validation", "test"]
Layout = Literal["auto", "classes", "domains"]
SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "crossval"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
# Folder names that say nothing of a class or a domain.
WRAPPERS = {"images", "image", "imgs", "img", "jpegimages", "data", "dataset", "full", *SPLITS}


class Record(NamedTuple):
    path: str
    label: str | None
    domain: str
    split: Split | None = None  # set where the user's folders already split the data
    group: str | None = None


@dataclass
class Reading:
    """The records of one path, and how it was understood."""

    path: str
    layout: str
    records: list[Record]
    notes: list[str] = field(default_factory=list)
    numbered: dict[str, str] = field(default_factory=dict)  # a list's label numbers -> class names


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def spelled_out(name: str) -> str:
    """A file's name with any bytes that are not UTF-8 as escapes."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")


def as_text(name: str) -> str:
    """A name as it is shown and saved: spelled out, with composed accents."""
    return unicodedata.normalize("NFC", spelled_out(name))


@lru_cache(maxsize=1 << 16)
def class_key(name: str) -> str:
    """Equal for two spellings of one class, such as `back_pack` and `Back Pack`."""
    folded = unicodedata.normalize("NFC", unicodedata.normalize("NFD", name).casefold())
    return re.sub(r"[\s_]+|(?<=\w)-(?=\w)", " ", folded).strip()
