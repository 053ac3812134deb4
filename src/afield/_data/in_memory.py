"""Data from a notebook. It is written to a folder, and then read as any label file is."""

import io
import json
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from afield._data.parquet import store_image
from afield._data.reading import expand_patterns
from afield._data.records import is_image_name
from afield._data.tables import cell_text
from afield._errors import UserError
from afield._files import explaining_write_errors, write_atomically

Picture = Image.Image | np.ndarray[Any, Any]
Data = Any  # a path, a DataFrame, images, (images, labels), or a list of any of those
_KINDS = "a path, a DataFrame, images as NumPy arrays or PIL images, or the pair (images, labels)"


def as_paths(given: Data, folder: Path, name: str, root: str | None = None) -> list[str]:
    """What is in memory goes into `folder`. A DataFrame's paths start at `root`, or else here."""
    if given is None:
        return []
    if isinstance(given, str | os.PathLike):
        return expand_patterns([os.path.expanduser(given)])
    if isinstance(given, Iterator):  # such as a folder's glob
        given = list(given)
    if (rows := _rows(given)) is not None:
        return [_write(rows, folder, name, root)]
    if not _is_listlike(given):
        raise UserError(f"Give the {name} as {_KINDS}, not {type(given).__name__}.")
    return [
        path
        for number, part in enumerate(given, 1)
        for path in as_paths(part, folder, f"{name}-{number}", root)
    ]


def is_frame(given: object) -> bool:
    """Without importing pandas, which is optional."""
    return hasattr(given, "columns") and hasattr(given, "to_dict")


def pictures_in(given: Picture) -> list[Picture]:
    """An array is one image, height × width (× colours), or a stack of them."""
    if isinstance(given, Image.Image):
        return [given]
    if given.dtype.kind not in "buif" or given.ndim not in (2, 3, 4) or not given.size:
        raise UserError(f"An array of {given.dtype} with the shape {given.shape} is no image.")
    if given.ndim == 2 or (given.ndim == 3 and given.shape[2] in (1, 3, 4)):
        return [given[..., 0] if given.shape[2:] == (1,) else given]
    if given.shape[-3] in (1, 3) and given.shape[-1] > 4:
        raise UserError(
            f"An array with the shape {given.shape} seems to have its colours first. Move them"
            " last, with numpy.moveaxis(images, -3, -1). Give a few grey images as a list."
        )
    if given.ndim == 4 and given.shape[3] not in (1, 3, 4):
        raise UserError(f"The images have {given.shape[3]} bands. Keep 1, 3 or 4 of them.")
    return [picture for one in given for picture in pictures_in(one)]


def _rows(given: Data) -> list[dict[str, Any]] | None:
    """None for a list of paths or of whole collections."""
    if is_frame(given):
        if not given.columns.is_unique:
            raise UserError("Two columns of the DataFrame have one name. Rename or drop one.")
        return list(given.astype(object).where(given.notna(), None).to_dict("records"))
    if (pictures := _pictures(given)) is not None:
        return [{"path": picture} for picture in pictures]
    if not isinstance(given, list | tuple) or not given:
        return None
    if all(_is_pair(one) and _is_picture(one[0]) and _is_label(one[1]) for one in given):
        return [{"path": _single(picture), "label": label} for picture, label in given]
    if not _is_pair(given) or not _is_listlike(given[1]) or not all(map(_is_label, given[1])):
        return None
    if (pictures := _pictures(given[0])) is None:
        return None
    if len(pictures) != len(labels := list(given[1])):
        raise UserError(f"There are {len(pictures):,} images and {len(labels):,} labels.")
    return [{"path": own, "label": label} for own, label in zip(pictures, labels, strict=True)]


def _pictures(given: Data) -> list[Picture] | None:
    if _is_picture(given):
        return pictures_in(given)
    if _is_listlike(given) and len(given) and all(map(_is_picture, given)):
        is_stack = (isinstance(one, np.ndarray) and one.ndim == 4 for one in given)
        return None if any(is_stack) else [_single(one) for one in given]
    return None


def _single(picture: Picture) -> Picture:
    if len(found := pictures_in(picture)) != 1:
        raise UserError(f"An array with the shape {np.asarray(picture).shape} is not one image.")
    return found[0]


def _is_picture(given: object) -> bool:
    return isinstance(given, Image.Image) or (isinstance(given, np.ndarray) and given.ndim > 1)


def _is_pair(given: object) -> bool:
    return isinstance(given, list | tuple) and len(given) == 2


def _is_listlike(given: object) -> bool:
    is_other = isinstance(given, str | bytes | Mapping) or is_frame(given)
    return not is_other and hasattr(given, "__len__") and hasattr(given, "__iter__")


def _is_label(given: object) -> bool:
    return given is None or np.isscalar(given)


def _write(rows: list[dict[str, Any]], folder: Path, name: str, root: str | None) -> str:
    def cell(value: Any) -> str | list[str]:
        if isinstance(value, dict):  # an image, as Hugging Face holds one
            value = value.get("bytes") or value.get("path")
        if _is_picture(value):
            value = _encoded(_single(value))
        if isinstance(value, bytes):
            return store_image(value, folder.absolute() / "images")
        if isinstance(value, list | tuple | np.ndarray):
            return [cell_text(one) for one in value]
        # pandas turns a column of whole numbers into floats if one is missing.
        text = cell_text(int(value) if isinstance(value, float) and value.is_integer() else value)
        return os.path.abspath(text) if not root and is_image_name(text) else text

    if not rows:
        raise UserError(f"The {name} has no rows.")
    content = json.dumps([{str(key): cell(value) for key, value in row.items()} for row in rows])
    with explaining_write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
    write_atomically(file := folder / f"{name}.json", content)
    return str(file)


def _encoded(picture: Picture) -> bytes:
    """Without loss."""
    content = io.BytesIO()
    if isinstance(picture, Image.Image):
        kind = "PNG" if picture.mode in ("1", "L", "LA", "P", "RGB", "RGBA") else "TIFF"
        plain = picture.convert("RGB") if picture.mode in ("HSV", "YCbCr") else picture
        plain.save(content, kind, exif=picture.getexif() if kind == "PNG" else b"")
    elif picture.dtype == np.uint8:
        Image.fromarray(picture).save(content, "PNG", compress_level=1)
    else:
        import tifffile

        values = picture if picture.dtype == np.uint16 else picture.astype(np.float32)
        tifffile.imwrite(content, values, photometric="rgb" if values.ndim == 3 else "minisblack")
    return content.getvalue()
