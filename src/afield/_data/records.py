"""What a path turns out to hold."""

import os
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


class Record(NamedTuple):
    path: str
    label: str | None
    domain: str
    split: Split | None = None  # set where the user's folders already split the data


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


def as_text(name: str) -> str:
    """A folder's name as a label: composed accents, and stray bytes spelled out."""
    return unicodedata.normalize("NFC", os.fsencode(name).decode(errors="backslashreplace"))


@lru_cache(maxsize=1 << 16)
def class_key(name: str) -> str:
    """Equal for two spellings of one class, such as `back_pack` and `Back Pack`."""
    folded = unicodedata.normalize("NFC", unicodedata.normalize("NFD", name).casefold())
    return re.sub(r"[\s_]+|(?<=\w)-(?=\w)", " ", folded).strip()
