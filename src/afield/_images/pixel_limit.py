"""afield's limit on pixels in place of Pillow's, which belongs to the host program."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from types import SimpleNamespace
from typing import Any

from PIL import Image

from afield import _limits as limits
from afield._images.bands import check_pixels

_IS_OWN = ContextVar("is_own", default=False)
_pillows_check = Image._decompression_bomb_check


@contextlib.contextmanager
def own_pixel_limit() -> Iterator[None]:
    """For this thread alone. Pillow's `MAX_IMAGE_PIXELS` would change it for every thread."""
    token = _IS_OWN.set(True)
    try:
        yield
    finally:
        _IS_OWN.reset(token)


def lift_avif_limit(image: Any) -> None:
    """From 13.1, Pillow gives its AVIF decoder half of its limit, which is 45 megapixels."""
    hosts = Image.MAX_IMAGE_PIXELS
    if image.format == "AVIF" and hosts is not None and image.width * image.height > hosts // 2:
        decoder = image._decoder

        def get_frame(frame: int, *limit: int) -> Any:
            return decoder.get_frame(frame, limits.PIXELS) if limit else decoder.get_frame(frame)

        image._decoder = SimpleNamespace(get_frame=get_frame)


def _check(size: tuple[int, int], **options: Any) -> None:
    if _IS_OWN.get():
        check_pixels(size[0] * size[1])
    else:
        _pillows_check(size, **options)


# The JPEG, WebP and GIF readers call this as they parse a header, and take no limit as an argument.
Image._decompression_bomb_check = _check
