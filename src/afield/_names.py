"""How the names of files and classes are written and compared."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping
from functools import lru_cache
from typing import TypeVar

from afield._errors import UserError, suggest

Value = TypeVar("Value")

_WHOLE_NUMBER = re.compile(r"([+-]?[0-9]{1,18})(\.0*)?")
# As East Asian keyboards type them. NFKC over a whole name would also make m² into m2.
_OTHER_WIDTH = re.compile("[\uff00-\uffef]+")
_LAST_STOP = re.compile(r"(?<=[^\W\d])[.,\u3002]$")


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


@lru_cache(maxsize=1 << 16)
def typed_key(name: str) -> str:
    """Equal also across a last full stop and full-width letters, which a model may keep apart."""
    return _LAST_STOP.sub("", class_key(_in_usual_width(name)))


def finder_among(classes: Collection[str]) -> Callable[[str], str | None]:
    """From any name to the class that it spells, if there is one."""
    exact = {class_key(name): name for name in classes}
    typed = {typed_key(name): name for name in classes}
    return lambda name: exact.get(class_key(name), typed.get(typed_key(name)))


def by_class(given: Mapping[str, Value], classes: Collection[str], option: str) -> dict[str, Value]:
    """An option's values, with each class as `classes` spells it."""
    class_of, values = finder_among(classes), dict[str, Value]()
    for name, value in given.items():
        if (own := class_of(name)) is None:
            hint = suggest(name, classes)
            raise UserError(f"{option} names '{name}', which is not a class. {hint}")
        values[own] = value  # a later one overrides, as a flag does a recipe
    return values


def number_key(name: str) -> str | None:
    """The same for 1, 001 and 1.0, and None for what is no whole number."""
    return str(int(found[1])) if (found := _WHOLE_NUMBER.fullmatch(_in_usual_width(name))) else None


def _in_usual_width(name: str) -> str:
    return _OTHER_WIDTH.sub(lambda found: unicodedata.normalize("NFKC", found[0]), name)
