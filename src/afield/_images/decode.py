"""The one way from a file to pixels, for training and prediction alike."""

import contextlib
import hashlib
import importlib
import io
import logging
import math
import os
import stat
import struct
import threading
import warnings
from collections.abc import Iterator
from typing import IO

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image

from afield import _limits as limits
from afield._errors import RunError
from afield._images.backgrounds import laid_on, vanished
from afield._images.bands import Bands, Refused, check_pixels, read_bands
from afield._images.decoding import Decoding
from afield._images.decoding import Size as Size
from afield._images.depth import alpha_of, to_8_bits
from afield._images.pixel_limit import lift_avif_limit, own_pixel_limit
from afield._images.profiles import in_srgb
from afield._images.ranges import in_words, range_for
from afield._images.shortages import blame_the_process

Pixels = NDArray[np.uint8]  # height × width × 3
Source = str | bytes | Image.Image | Bands  # a path, a file's content, or a picture

# Pillow knows more formats, some of which start another program.
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "HEIF", "AVIF", "PPM")
# Now, since a plugin that failed to load later would make good files "not an image".
for _plugin in ("Jpeg", "Mpo", "Png", "Bmp", "Tiff", "WebP", "Gif", "Avif", "Ppm"):
    importlib.import_module(f"PIL.{_plugin}ImagePlugin")
pillow_heif.register_heif_opener()
warnings.filterwarnings("ignore", "(Possibly c|C)orrupt EXIF|Truncated File Read", module="PIL")
logging.getLogger("tifffile").addHandler(logging.NullHandler())  # damage is reported as Unreadable

_LOADING = threading.Lock()  # a caller may list one lazily loaded image twice
_TURNS = {  # by EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class Unreadable(Exception):
    """The text is the reason, in a few words."""


def digest_of(path: str | bytes) -> str:
    """Names a file by its content."""
    digest = hashlib.sha256()
    with _open(path) as file, _reading():
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()[:32]


def decode(source: Source, how: Decoding, digest: str | None = None) -> Pixels:
    """The whole picture, upright, in RGB, stretched to the size or padded to it with grey.

    With a file's `digest`, it is the picture of just that content, or else unreadable.
    """
    with _explaining():
        return _resized(_picture(_as_it_was(source, digest), max(how.size), how), how)


def preview(source: Source, side: int, how: Decoding, digest: str | None = None) -> Image.Image:
    """What `decode` sees, in its own proportions and no larger than `side`."""
    with _explaining():
        image = _picture(_as_it_was(source, digest), side, how).convert("RGB")
        image.thumbnail((side, side), Image.Resampling.BILINEAR)
        return image


def size_of(path: str) -> Size:
    """From the header alone, where Pillow understands it."""
    with _explaining(), _open(path) as file:
        with contextlib.suppress(Unreadable), _identified(file) as image:
            return image.height, image.width
        with opened(path) as found:
            return sides_of(found)


def sides_of(found: Image.Image | Bands) -> Size:
    height, width = found.values.shape[:2] if isinstance(found, Bands) else found.size[::-1]
    return height, width


@contextlib.contextmanager
def opened(source: Source) -> Iterator[Image.Image | Bands]:
    """An image as it is stored. Of an ordinary file only the header is read so far."""
    with _explaining(), contextlib.ExitStack() as held:
        if isinstance(source, str | bytes):
            file = held.enter_context(_open(source))
            source = read_bands(file) or _identified(file)
        elif isinstance(source, Image.Image):
            with _LOADING:
                lift_avif_limit(source)
                source.load()
        if isinstance(source, Image.Image) and source.mode.startswith(("I", "F")):
            source = _deep_bands(source)
        yield source


def as_image(bands: Bands, how: Decoding) -> Image.Image:
    """In 8 bits, and upright."""
    values = _scaled(bands, how) if bands.is_deep else bands.values
    if bands.no_data and not bands.is_deep and how.decoder_version > 1:
        values = values.copy()
        colours = np.atleast_3d(values)[..., :3]
        colours[(colours == bands.no_data).all(2)] = 0  # in all, since one often reaches 255
    if bands.mode:
        image = Image.frombytes(bands.mode, sides_of(bands)[::-1], values.tobytes())
        image = image.convert("RGBA") if bands.mode == "RGBa" else image
    else:
        image = Image.fromarray(values)
    return image.transpose(_TURNS[bands.orientation]) if bands.orientation in _TURNS else image


def _open(path: str | bytes) -> IO[bytes]:
    if isinstance(path, bytes):
        if not path:
            raise Unreadable("the file is empty")
        return io.BytesIO(path)
    with _reading():
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise Unreadable("not a regular file")
        if not status.st_size:
            raise Unreadable("the file is empty")
        if status.st_size > limits.IMAGE_BYTES:
            raise Unreadable(f"larger than the limit of {limits.IMAGE_BYTES >> 30} GB")
        return open(path, "rb")


def _as_it_was(source: Source, digest: str | None) -> Source:
    """The very bytes that have that checksum, so that no later write can come between."""
    if digest is None or not isinstance(source, str):
        return source
    with _open(source) as file, _reading():
        content = file.read()
    if digest_of(content) != digest:
        raise Unreadable("it changed since afield first read it")
    return content


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise Unreadable("the file is missing") from None
    except (OSError, MemoryError) as error:
        blame_the_process(error)
        raise Unreadable(getattr(error, "strerror", None) or str(error)) from None


@contextlib.contextmanager
def _explaining() -> Iterator[None]:
    try:
        yield
    except (Unreadable, RunError):
        raise
    except Refused as reason:
        raise Unreadable(str(reason)) from None
    except Image.DecompressionBombError:
        raise Unreadable("larger than Pillow's limit for this format") from None
    except Exception as error:  # decoders raise almost any type on a damaged file
        blame_the_process(error)
        raise Unreadable(f"damaged or cut short ({' '.join(str(error).split())})") from None


def _picture(source: Source, side: int, how: Decoding) -> Image.Image:
    """Upright and opaque, in sRGB or grey. It may come smaller, but well above `side`."""
    with opened(source) as found:
        if isinstance(found, Bands):
            image, profile = as_image(found, how), found.profile
        else:
            if found is not source and found.format in ("JPEG", "MPO"):
                # Decodes at 1/2 to 1/8 scale. Twice the size leaves the resize enough to average.
                found.draft(None, (2 * side, 2 * side))
            with _LOADING if found is source else contextlib.nullcontext():
                image, profile = _upright(found), found.info.get("icc_profile")
    if how.decoder_version > 1:
        image = in_srgb(image, profile, side)
    if image.has_transparency_data:
        return _on_background(image.convert("RGBA"), how)
    return image if image.mode in ("RGB", "L") else image.convert("RGB")


def _scaled(bands: Bands, how: Decoding) -> Pixels:
    real = bands.colours(by_tags=how.reads_deep_tags)
    levels = bands.levels(real)
    if not (span := range_for(levels, how)):
        wanted = in_words(how.value_range) if how.value_range else "0 to 1 or 0 to 255"
        raise Unreadable(
            f"its values run from {levels.low:g} to {levels.high:g}, and the model's range is"
            f" {wanted}; bring the image to that scale"
        )
    is_negative = how.reads_deep_tags and math.isnan(bands.white_at_zero or 0)
    colours = to_8_bits(real, span, is_negative)
    if bands.clear is not None and how.decoder_version > 1:
        return np.dstack([colours, np.uint8(255) * (bands.values != bands.clear)])
    if (alpha := alpha_of(bands.values)) is not None:
        return np.dstack([colours, alpha])
    return colours[..., 0] if colours.shape[2] == 1 else colours


def _on_background(image: Image.Image, how: Decoding) -> Image.Image:
    laid = laid_on(image, background := how.background or "white")
    if not vanished(image, laid, background):
        return laid
    if how.background:
        raise Unreadable(
            f"it is {background} on a transparent ground, and the model lays such images on"
            f" {background}; give it a background of its own"
        )
    return laid_on(image, "black")


def _deep_bands(image: Image.Image) -> Bands:
    values, about = np.asarray(_upright(image)), image.info
    return Bands(values, profile=about.get("icc_profile"), clear=about.get("transparency"))


def _identified(file: IO[bytes]) -> Image.Image:
    """`Image.open` under afield's pixel limit."""
    file.seek(0)
    start = file.read(16)
    for name in _FORMATS:
        opener, accepts = Image.OPEN.get(name, (None, None))
        verdict = accepts and accepts(start)  # text says why this build cannot read it
        if opener and verdict and not isinstance(verdict, str):
            file.seek(0)
            with contextlib.suppress(SyntaxError, IndexError, TypeError, struct.error):
                with own_pixel_limit():
                    image = opener(file, "")
                check_pixels(image.width * image.height)
                lift_avif_limit(image)
                return image
    raise Unreadable("not an image")


def _upright(image: Image.Image) -> Image.Image:
    """Unlike Pillow's exif_transpose, takes a whole picture whose metadata is damaged."""
    image.load()  # first, since loading turns a TIFF and drops its tag
    try:
        turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # the EXIF parser, too, raises almost any type
        turn = None
    return image if turn is None else image.transpose(turn)


def _resized(image: Image.Image, how: Decoding) -> Pixels:
    size = how.size
    if not how.pad:
        return np.asarray(image.resize(size[::-1], Image.Resampling.BILINEAR).convert("RGB"))
    # Pillow's own pad would shrink a very thin picture to no pixels.
    scale = min(size[0] / image.height, size[1] / image.width)
    width, height = (max(round(scale * side), 1) for side in image.size)
    frame = Image.new("RGB", size[::-1], "grey")
    corner = (size[1] - width) // 2, (size[0] - height) // 2
    frame.paste(image.resize((width, height), Image.Resampling.BILINEAR), corner)
    return np.asarray(frame)
