"""The files that Pillow would misread: deep colour, and TIFFs whose bands are not plain RGBA."""

import math
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import Image

from afield._data import limits
from afield._data.depth import Values, opaque

_TIFF = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_DEEP_COLOUR_PNG = (b"\x10\x02", b"\x10\x04", b"\x10\x06")  # the header's depth and colour type
_GREY, _RGB = 1, 2  # photometric interpretations
_ALPHA = (1, 2)  # kinds of extra sample
_ORIENTATION = 274
_LEAST_OPAQUE = 0.1


class Refused(Exception):
    """The text is the reason."""


class Bands(NamedTuple):
    values: Values
    note: str = ""  # what was dropped or assumed, to follow "Files with"
    orientation: int = 1


def read_bands(file: IO[bytes]) -> Bands | None:
    """None for a file that Pillow reads rightly."""
    start = file.read(26)
    file.seek(0)
    if start.startswith(b"\x89PNG") and start[24:] in _DEEP_COLOUR_PNG:
        import imagecodecs

        check_pixels(int.from_bytes(start[16:20]) * int.from_bytes(start[20:24]))
        return Bands(with_alpha(imagecodecs.png_decode(file.read())))
    if start.startswith(_TIFF):
        import tifffile

        with tifffile.TiffFile(file, name="image") as tiff:
            return _read_tiff(tiff) if tiff.series else None
    return None


def check_pixels(count: int) -> None:
    if count > limits.PIXELS:
        raise Refused(f"larger than the limit of {limits.PIXELS // 10**6} megapixels")


def with_alpha(values: Values) -> Values:
    """Grey and alpha as RGBA."""
    return values[..., [0, 0, 0, 1]] if values.ndim == 3 and values.shape[2] == 2 else values


def _read_tiff(tiff: Any) -> Bands | None:
    series, page = tiff.series[0], tiff.series[0].keyframe
    check_pixels(pixels := page.imagewidth * page.imagelength)
    if page.photometric not in (_GREY, _RGB) or page.bitspersample < 8:
        return None
    stacked = {
        axis: size
        for axis, size in zip(series.axes, series.shape, strict=True)
        if axis not in "YXS" and size > 1
    }
    pages, samples = math.prod(stacked.values()), page.samplesperpixel
    # Q and I are axes that the file gives no meaning.
    as_channels = samples == 1 and ("C" in stacked or stacked in ({"Q": 3}, {"I": 3}))
    count = stacked.get("C", 3) if as_channels else samples
    has_alpha = bool(page.extrasamples) and page.extrasamples[0] in _ALPHA
    colours = 3 if page.photometric == _RGB else 1
    if count > 3 and colours == 1:
        raise Refused(
            f"it has {count} bands, and does not say which are red, green and blue; "
            "save the three that matter as RGB"
        )
    is_plain = page.dtype == np.uint8 and count == colours and pages == 1
    if is_plain and pixels <= (Image.MAX_IMAGE_PIXELS or pixels):
        return None

    whole = series if as_channels else page
    check_pixels(math.prod(whole.shape) // 4)
    values, note = _bands_last(whole, next(iter(stacked)) if as_channels else "S"), ""
    if as_channels or (colours == 1 and count > 1 and not has_alpha):
        note = f"{count} channels are read as {'red and green' if count == 2 else 'RGB'}"
        values = np.pad(values, ((0, 0), (0, 0), (0, 3 - count)))
    elif has_alpha and count == colours + 1 and _is_transparency(values):
        if page.extrasamples[0] == 1 and page.dtype == np.uint8:
            return None  # Pillow undoes premultiplied colours
        values = with_alpha(values)
    elif count > colours:
        kept = "red, green and blue" if colours == 3 else "the first"
        note = f"{count} bands keep {kept}; the rest, such as infrared, are dropped"
        values = values[..., :colours]
    if not as_channels and pages > 1:
        note = f"{pages} pages keep only the first"
    grey = values.shape[2] == 1
    return Bands(values[..., 0] if grey else values, note, page.tags.valueof(_ORIENTATION, 1))


def _bands_last(whole: Any, bands: str) -> Values:
    """Height × width × bands, at the first place along any other axis."""
    bands = "C" if "C" in whole.axes else bands
    kept = [axis for axis in whole.axes if axis in ("Y", "X", bands)]
    values: Values = whole.asarray()[tuple(slice(None) if a in kept else 0 for a in whole.axes)]
    return np.moveaxis(values, kept.index(bands), -1) if bands in kept else values[..., None]


def _is_transparency(values: Values) -> bool:
    """Real alpha is often fully opaque where it is not clear. Infrared seldom reaches its top."""
    alpha, colours = values[..., -1], values[..., :-1]
    is_solid = (alpha == opaque(values)).sum() >= _LEAST_OPAQUE * np.count_nonzero(alpha) > 0
    return bool(is_solid or (colours == colours[0, 0]).all())
