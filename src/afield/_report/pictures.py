"""Pictures inside the page."""

import base64
import io
import os
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from PIL import Image

from afield._data.dataset import Dataset, Item
from afield._data.decode import Size, Unreadable, decode, digest_of
from afield._data.parallel import attempt_each
from afield._engine.scorer import sample_rows

_SIDE, _A_SHEET, _MOST_SHEETS = 112, 16, 20


class Tile(NamedTuple):
    address: str | None  # None if the image is gone or has changed
    name: str
    caption: str


def data_address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def tiles(items: Sequence[Item], captions: Sequence[str], size: Size) -> list[Tile]:
    """Shaped as the model sees them."""
    shape = (_SIDE * size[0] // max(size) or 1, _SIDE * size[1] // max(size) or 1)
    results = attempt_each(partial(_thumbnail, size=shape), items)
    addresses = [None if isinstance(result, Unreadable) else result for result in results]
    return list(map(Tile, addresses, [os.path.basename(item.path) for item in items], captions))


def sheets(data: Dataset, size: Size) -> list[tuple[str, int, list[Tile]]]:
    """A title, a count and a random few images for each domain."""
    groups = defaultdict(list)
    roles = {"target": data.target, "test": data.test, "source": data.train + data.validation}
    for role, items in roles.items():
        for item in items:
            groups[f"{item.domain} ({role})"].append(item)
    found = []
    for title, items in list(groups.items())[:_MOST_SHEETS]:
        shown = [items[row] for row in sample_rows(items, _A_SHEET)]
        found.append((title, len(items), tiles(shown, [i.label or "" for i in shown], size)))
    return sorted(found, key=lambda sheet: not sheet[0].endswith("(source)"))


def match_strip(query: Item, matches: list[Item], size: Size) -> list[Tile]:
    marks = [f"{'✓' if m.label == query.label else '✗'} {m.label or 'no one'}" for m in matches]
    return tiles([query, *matches], [f"query {query.label}", *marks], size)


def _thumbnail(item: Item, size: Size) -> str:
    # The digest also keeps someone else's run from naming a private picture on this machine.
    if digest_of(item.path) != item.digest:
        raise Unreadable("changed")
    content = io.BytesIO()
    Image.fromarray(decode(item.path, size)).save(content, "JPEG", quality=75)
    return data_address(content.getvalue(), "jpeg")
