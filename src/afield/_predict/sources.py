"""From what a caller hands to `predict` to one source for each image."""

import contextlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from afield._console import log
from afield._data.decode import Source
from afield._data.in_memory import Data, as_paths, is_frame, pictures_in
from afield._data.reading import expand_patterns, read_path
from afield._data.records import Columns
from afield._errors import UserError

StrPath = str | os.PathLike[str]


def expand(images: Data, root: StrPath | None, column: str | None = None) -> list[Source]:
    def listed(path: str) -> list[str]:
        reading = read_path(path, root=start, labels=False, columns=Columns(column))
        for note in reading.notes:
            log.warning(note)
        return [record.path for record in reading.records]

    start = os.fspath(root) if root else None
    sources: list[Source] = []
    for entry in [images] if _is_one(images) else images:
        if isinstance(entry, Image.Image | np.ndarray):
            sources += pictures_in(entry)
        elif isinstance(entry, str | os.PathLike):
            sources += (file for own in expand_patterns([os.fspath(entry)]) for file in listed(own))
        elif is_frame(entry):
            with scratch() as folder:
                files = listed(*as_paths(entry, folder, "DataFrame", start))
                sources += (Path(f).read_bytes() if folder in Path(f).parents else f for f in files)
        else:
            raise UserError(
                "predict takes paths, DataFrames, NumPy arrays and PIL images, not"
                f" {type(entry).__name__}."
            )
    return sources


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


def _is_one(images: Data) -> bool:
    if isinstance(images, np.ndarray):
        return images.dtype.kind not in "OU"
    return isinstance(images, str | bytes) or is_frame(images) or not isinstance(images, Iterable)
