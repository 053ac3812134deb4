"""Pictures inside the page."""

import base64
import io
from collections.abc import Iterable
from functools import partial

from PIL import Image

from afield._data.dataset import Item
from afield._data.decode import Unreadable, decode, digest_of
from afield._data.parallel import attempt_each

_SIDE = 112


def data_address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def thumbnails(items: Iterable[Item], size: tuple[int, int]) -> list[str | None]:
    """Shaped as the model sees them. None for an image that is gone or has changed."""
    shape = (_SIDE * size[0] // max(size), _SIDE * size[1] // max(size))
    results = attempt_each(partial(_thumbnail, size=shape), items)
    return [None if isinstance(result, Unreadable) else result for result in results]


def _thumbnail(item: Item, size: tuple[int, int]) -> str:
    # The digest also keeps someone else's run from naming a private picture on this machine.
    if digest_of(item.path) != item.digest:
        raise Unreadable("changed")
    content = io.BytesIO()
    Image.fromarray(decode(item.path, size)).save(content, "JPEG", quality=75)
    return data_address(content.getvalue(), "jpeg")
