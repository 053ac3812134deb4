"""How the names of files and classes are written and compared."""

import re
import unicodedata
from collections.abc import Callable, Collection
from functools import lru_cache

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


def typed_key(name: str) -> str:
    """Equal also across a last full stop and full-width letters, which a model may keep apart."""
    return _LAST_STOP.sub("", class_key(_in_usual_width(name)))


def keys_among(classes: Collection[str]) -> Callable[[str], str]:
    """From any name to the `class_key` of the class that it spells, or else to a key of its own."""
    exact = set(map(class_key, classes))
    typed = {typed_key(name): class_key(name) for name in classes}

    def key_of(name: str) -> str:
        return key if (key := class_key(name)) in exact else typed.get(own := typed_key(name), own)

    return key_of


def number_key(name: str) -> str | None:
    """The same for 1, 001 and 1.0, and None for what is no whole number."""
    return str(int(found[1])) if (found := _WHOLE_NUMBER.fullmatch(_in_usual_width(name))) else None


def _in_usual_width(name: str) -> str:
    return _OTHER_WIDTH.sub(lambda found: unicodedata.normalize("NFKC", found[0]), name)
