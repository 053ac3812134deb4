"""From what a caller hands to `predict` to one source for each image."""

import os
from collections.abc import Iterable

from PIL import Image

from afield._console import log
from afield._data.decode import Source
from afield._data.reading import read_path
from afield._errors import UserError

StrPath = str | os.PathLike[str]
Images = StrPath | Image.Image | Iterable[StrPath | Image.Image]


def expand(images: Images, root: StrPath | None) -> list[Source]:
    sources: list[Source] = []
    for entry in [images] if isinstance(images, str | os.PathLike | Image.Image) else images:
        if isinstance(entry, Image.Image):
            sources.append(entry)
        elif isinstance(entry, str | os.PathLike):
            reading = read_path(os.fspath(entry), root=root and os.fspath(root), labels=False)
            for note in reading.notes:
                log.warning(note)
            sources += [record.path for record in reading.records]
        else:
            raise UserError(f"predict takes paths and PIL images, not {type(entry).__name__}.")
    return sources
