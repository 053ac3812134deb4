"""Pictures inside the page."""

import base64
import io
import os
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from afield._images.decode import Pixels, Unreadable, decode
from afield._images.decoding import Decoding
from afield._images.parallel import attempt_each
from afield._store.dataset import Dataset, Item, sample_rows

_SIDE, _A_SHEET, _MOST_SHEETS = 192, 16, 20
_MAP_SIDE, _WARM, _HOT = 384, 0.5, 0.8
_WHITE, _BLACK, _CLEAR = (255, 255, 255, 255), (0, 0, 0, 255), (0, 0, 0, 0)
_TINTS = (_CLEAR, (255, 176, 0, 56), (255, 176, 0, 120))  # below warm, warm, and hot


class Tile(NamedTuple):
    address: str | None  # None if the image is gone or has changed
    name: str
    caption: str
    digest: str = ""


def data_address(content: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def tiles(items: Sequence[Item], captions: Sequence[str], seen_as: Decoding) -> list[Tile]:
    """Shaped as the model sees them."""
    height, width = (_SIDE * side // max(seen_as.size) or 1 for side in seen_as.size)
    results = attempt_each(partial(_thumbnail, seen_as=seen_as.at((height, width))), items)
    return [
        Tile(_or_none(result), os.path.basename(item.path), caption, item.digest)
        for result, item, caption in zip(results, items, captions, strict=True)
    ]


def tiles_of_files(paths: Sequence[str], captions: Sequence[str], seen_as: Decoding) -> list[Tile]:
    """Of files that the user has just named."""
    square = seen_as.at((_SIDE, _SIDE))
    results = attempt_each(lambda path: _encoded(decode(path, square)), paths)
    return list(map(Tile, map(_or_none, results), map(os.path.basename, paths), captions))


def sheets(data: Dataset, seen_as: Decoding) -> list[tuple[str, int, list[Tile]]]:
    """A title, a count and a random few images for each domain."""
    groups = defaultdict(list)
    roles = {"target": data.target, "test": data.test, "source": data.train + data.validation}
    for role, items in roles.items():
        for item in items:
            groups[f"{item.domain} ({role})"].append(item)
    found = []
    for title, items in list(groups.items())[:_MOST_SHEETS]:
        shown = [items[row] for row in sample_rows(items, _A_SHEET)]
        found.append((title, len(items), tiles(shown, [i.label or "" for i in shown], seen_as)))
    return sorted(found, key=lambda sheet: not sheet[0].endswith("(source)"))


def heat_address(heat: NDArray[np.float32]) -> str:
    """To lay over the image: contours around the heat, which leave all the rest as it is.

    They are white with black edges, so they show on any ground and to any eye.
    """
    smooth = Image.fromarray(heat.astype(np.float32)).resize(
        (_MAP_SIDE, _MAP_SIDE), Image.Resampling.BICUBIC
    )
    bands = np.digitize(np.asarray(smooth), (_WARM, _HOT)).astype(np.uint8)
    framed = np.pad(bands, 1)  # so that a contour closes along the image's edge
    steps = (bands != framed[:-2, 1:-1]) | (bands != framed[1:-1, :-2])
    steps |= (bands != framed[2:, 1:-1]) | (bands != framed[1:-1, 2:])
    bands[np.asarray(Image.fromarray(steps).convert("L").filter(ImageFilter.MaxFilter(3))) > 0] = 3
    bands[steps] = 4
    veil = Image.fromarray(bands)
    veil.putpalette(np.array([*_TINTS, _BLACK, _WHITE], np.uint8).tobytes(), "RGBA")
    veil.save(content := io.BytesIO(), "PNG")
    return data_address(content.getvalue(), "png")


def _or_none(result: str | Unreadable) -> str | None:
    return None if isinstance(result, Unreadable) else result


def _thumbnail(item: Item, seen_as: Decoding) -> str:
    # The digest also keeps someone else's run from naming a private picture on this machine.
    return _encoded(decode(item.path, seen_as, item.digest))


def _encoded(pixels: Pixels) -> str:
    content = io.BytesIO()
    Image.fromarray(pixels).save(content, "JPEG", quality=75)
    return data_address(content.getvalue(), "jpeg")
