"""The run's images, in a form that every browser shows."""

import io
from typing import Literal

from afield._images.decode import preview
from afield._images.decoding import Decoding
from afield._store.dataset import Item

Size = Literal["small", "tile", "large", "full"]
SIDES: dict[Size, int] = {"small": 192, "tile": 384, "large": 1400, "full": 16384}


def as_jpeg(image: Item, side: int, decoding: Decoding) -> bytes:
    # Without the digest, a run from someone else could name any picture on this machine.
    picture = preview(image.path, side, decoding, image.digest)
    picture.save(content := io.BytesIO(), "JPEG", quality=92, subsampling=0)
    return content.getvalue()
