"""The one way from a file to pixels, for training and prediction alike."""

import hashlib
import os
import stat
import threading
import warnings
from typing import IO

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, UnidentifiedImageError

from afield._data import limits

Pixels = NDArray[np.uint8]  # height × width × 3
Size = tuple[int, int]  # height, width

pillow_heif.register_heif_opener()
# Pillow refuses twice this figure, and its default is below the largest phone photos.
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, limits.PIXELS)
warnings.filterwarnings("ignore", "(Possibly c|C)orrupt EXIF|Truncated File Read", module="PIL")
warnings.filterwarnings("ignore", f"Image size .* limit of {limits.PIXELS} pixels", module="PIL")

# Pillow knows more formats, some of which start another program.
_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "GIF", "HEIF", "AVIF", "PPM")
_LOADING = threading.Lock()  # a caller may list one lazily loaded image twice
_TOO_LARGE = f"larger than the limit of {limits.PIXELS // 10**6} megapixels"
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


def _open(path: str) -> IO[bytes]:
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            raise Unreadable("not a regular file")
        if not status.st_size:
            raise Unreadable("the file is empty")
        if status.st_size > limits.IMAGE_BYTES:
            raise Unreadable(f"larger than the limit of {limits.IMAGE_BYTES >> 30} GB")
        return open(path, "rb")
    except FileNotFoundError:
        raise Unreadable("the file is missing") from None
    except OSError as error:
        raise Unreadable(error.strerror) from None


def digest_of(path: str) -> str:
    """Names a file by its content."""
    digest = hashlib.sha256()
    with _open(path) as file:
        try:
            while block := file.read(1 << 20):
                digest.update(block)
        except OSError as error:
            raise Unreadable(error.strerror) from None
    return digest.hexdigest()[:32]


def decode(source: str | Image.Image, size: Size, pad: bool = False) -> Pixels:
    """The whole picture, upright, in RGB, stretched to `size` or padded to it with grey."""
    try:
        if isinstance(source, Image.Image):
            with _LOADING:
                upright = _upright(source)
            return _resized(upright, size, pad)
        with _open(source) as file, Image.open(file, formats=_FORMATS) as image:
            if image.width * image.height > limits.PIXELS:
                raise Unreadable(_TOO_LARGE)
            if image.format in ("JPEG", "MPO"):
                # Decodes at 1/2 to 1/8 scale. Twice the size leaves the resize enough to average.
                image.draft(None, (2 * max(size), 2 * max(size)))
            return _resized(_upright(image), size, pad)
    except Unreadable:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise Unreadable(_TOO_LARGE) from None
    except UnidentifiedImageError:
        raise Unreadable("not an image") from None
    except Exception as error:  # decoders raise almost any type on a damaged file
        raise Unreadable(f"damaged or cut short ({' '.join(str(error).split())})") from None


def size_of(path: str) -> Size:
    """From the header alone."""
    try:
        with _open(path) as file, Image.open(file, formats=_FORMATS) as image:
            return image.height, image.width
    except Exception as error:  # as in `decode`
        raise Unreadable(str(error)) from None


def _upright(image: Image.Image) -> Image.Image:
    """Unlike Pillow's exif_transpose, takes a whole picture whose metadata is damaged."""
    image.load()  # first, since loading turns a TIFF and drops its tag
    try:
        turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # the EXIF parser, too, raises almost any type
        turn = None
    return image if turn is None else image.transpose(turn)


def _resized(image: Image.Image, size: Size, pad: bool) -> Pixels:
    if image.mode.startswith(("I", "F")):
        image = _to_8_bits(image)
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    if image.mode not in ("RGB", "L"):
        image = image.convert("RGB")
    if not pad:
        return np.asarray(image.resize(size[::-1], Image.Resampling.BILINEAR).convert("RGB"))
    # Pillow's own pad would shrink a very thin picture to no pixels.
    scale = min(size[0] / image.height, size[1] / image.width)
    width, height = (max(round(scale * side), 1) for side in image.size)
    frame = Image.new("RGB", size[::-1], "grey")
    corner = (size[1] - width) // 2, (size[0] - height) // 2
    frame.paste(image.resize((width, height), Image.Resampling.BILINEAR), corner)
    return np.asarray(frame)


def _to_8_bits(image: Image.Image) -> Image.Image:
    """Scale deep grey by the smallest usual range that holds it, so 12-bit scans are not black."""
    values = np.nan_to_num(np.asarray(image, dtype=np.float32), posinf=0, neginf=0)
    values -= min(values.min(), 0)
    peak = float(values.max())
    ranges = (1, 255, 4095, 65535) if image.mode == "F" else (255, 4095, 65535)
    full = next((limit for limit in ranges if peak <= limit), peak)
    return Image.fromarray((values * (255 / full)).round().astype(np.uint8))
