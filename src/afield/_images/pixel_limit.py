"""afield's limit on pixels in place of Pillow's, which belongs to the host program."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from PIL import Image

from afield import _limits as limits
from afield._images.bands import check_pixels

_IS_OWN = ContextVar("is_own", default=False)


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
    decoder = getattr(image, "_decoder", None)  # a loaded image may have let it go
    if image.format == "AVIF" and decoder and not isinstance(decoder, _AvifDecoder):
        image._decoder = _AvifDecoder(decoder)


class _AvifDecoder:
    def __init__(self, pillows: Any) -> None:
        self._pillows = pillows

    def get_frame(self, frame: int, *limit: float) -> Any:
        return self._pillows.get_frame(frame, *([limits.PIXELS] if limit else []))


def _in_place_of(pillows_check: Callable[..., None]) -> Callable[..., None]:
    def check(size: tuple[int, int], **options: Any) -> None:
        if _IS_OWN.get():
            check_pixels(size[0] * size[1])
        else:
            pillows_check(size, **options)

    return check


# The JPEG, TIFF, WebP and GIF readers call this as they parse a header, and take no limit of ours.
Image._decompression_bomb_check = _in_place_of(Image._decompression_bomb_check)
