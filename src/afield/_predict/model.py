"""What every saved model can do."""

import abc
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from afield._data.decode import Source, Unreadable
from afield._data.parallel import chunks
from afield._errors import UserError
from afield._features.cache import FeatureCache
from afield._features.embedder import BATCH
from afield._features.extractor import Extractor, Picture, stacked
from afield._model.card import Card, load_network
from afield._model.hardware import choose_hardware
from afield._predict.prediction import Prediction
from afield._predict.sources import Images, StrPath, expand

_Answer = TypeVar("_Answer")


class Model(abc.ABC):
    """A trained model. Get one from `afield.load`."""

    def __init__(self, folder: Path, card: Card, device: str, precision: str | None) -> None:
        self._card = card
        # Unless told otherwise, as it was trained, where the hardware can.
        hardware = choose_hardware(
            device, precision or ("auto" if card.precision == "bf16" else "fp32")
        )
        self._network = hardware.place(load_network(folder, card))
        backbone, self._device = self._network.backbone, hardware.device
        self._extractor = Extractor(backbone, hardware, FeatureCache.if_filled(backbone, hardware))

    @property
    def classes(self) -> list[str]:
        return list(self._card.classes)

    def predict(
        self, images: Images, *, root: StrPath | None = None, gallery: StrPath | None = None
    ) -> list[Prediction]:
        """One for each image, in order. Takes PIL images, and paths of images, folders or lists.

        A re-identification model needs the `gallery` to match them against.
        """
        return list(self._stream(self._expand(images, root), _text(gallery), _text(root)))

    def evaluate(self, path: StrPath, *, root: StrPath | None = None) -> dict[str, Any]:
        """The scores on labelled images, as `afield evaluate --json` prints them."""
        return self._evaluate(os.fspath(path), _text(root))

    def embed(self, images: Images, *, root: StrPath | None = None) -> NDArray[np.float32]:
        """A row of unit length for each image. The product of two rows is their similarity."""
        rows = [np.empty((0, self._network.width), np.float32)]
        for path, row in self._each(self._expand(images, root), self._network.embedding):
            if isinstance(row, Unreadable):
                raise UserError(f"Cannot read {path or 'an image'}: {row}.")
            rows.append(row[None].cpu().numpy())
        return np.concatenate(rows)

    @abc.abstractmethod
    def _stream(
        self, sources: Iterable[Source], gallery: str | None = None, root: str | None = None
    ) -> Iterator[Prediction]: ...

    @abc.abstractmethod
    def _evaluate(self, path: str, root: str | None) -> dict[str, Any]: ...

    def _expand(self, images: Images, root: StrPath | None) -> list[Source]:
        return expand(images, root)

    def _each(
        self, sources: Iterable[Source], answer: Callable[[Tensor], Iterable[_Answer]]
    ) -> Iterator[tuple[str | None, _Answer | Unreadable]]:
        """Each image's path, and its part of what `answer` makes of the backbone's features."""
        sources = list(sources)
        rows = self._extractor.rows(map(Picture, sources))
        for chunk in chunks(zip(sources, rows, strict=True), BATCH):
            answers: Iterator[_Answer] = iter(())
            if good := [row for _, row in chunk if not isinstance(row, Unreadable)]:
                answers = iter(answer(stacked(good).to(self._device)))
            for source, row in chunk:
                path = source if isinstance(source, str) else None
                yield path, row if isinstance(row, Unreadable) else next(answers)


def _text(path: StrPath | None) -> str | None:
    return os.fspath(path) if path else None
