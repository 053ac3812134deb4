"""What every saved model can do."""

import abc
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from afield._console import log
from afield._data.decode import Source, Unreadable
from afield._data.forms import forms_of, other_range
from afield._data.in_memory import Data, as_paths
from afield._data.parallel import chunks
from afield._data.records import Columns
from afield._errors import UserError
from afield._features.cache import FeatureCache
from afield._features.embedder import BATCH
from afield._features.extractor import Extractor, Picture, stacked
from afield._model.card import Card, load_model
from afield._model.hardware import hardware_for
from afield._predict.prediction import Prediction
from afield._predict.sources import StrPath, expand, scratch

_Answer = TypeVar("_Answer")


class Model(abc.ABC):
    """A trained model. Get one from `afield.load`."""

    def __init__(self, folder: Path, card: Card, device: str, precision: str | None) -> None:
        self._card = card
        hardware = hardware_for(card.precision, device, precision)
        network, self._knowledge = load_model(folder, card)
        self._network = hardware.place(network)
        backbone, self._device = self._network.backbone, hardware.device
        self._extractor = Extractor(backbone, hardware, FeatureCache.if_filled(backbone, hardware))

    @property
    def classes(self) -> list[str]:
        return list(self._card.classes)

    @property
    def _scored_labels(self) -> list[str]:
        """Those that have a probability."""
        return []

    def predict(
        self,
        images: Data,
        *,
        root: StrPath | None = None,
        gallery: StrPath | None = None,
        image_column: str | None = None,
        rerank: int = 0,
    ) -> list[Prediction]:
        """One for each image, in order. Takes arrays, PIL images, DataFrames and any path.

        A re-identification model needs the `gallery` to match them against.
        """
        sources = expand(images, root, image_column)
        return list(self._stream(sources, _text(gallery), _text(root), rerank))

    def evaluate(
        self,
        path: Data,
        *,
        root: StrPath | None = None,
        image_column: str | None = None,
        label_column: str | None = None,
        group: str | None = None,
        rerank: int = 0,
    ) -> dict[str, Any]:
        """The scores on labelled images, as `afield evaluate --json` prints them."""
        with scratch() as folder:
            if len(paths := as_paths(path, folder, "images", _text(root))) != 1:
                raise UserError(f"evaluate takes one collection of images, not {len(paths):,}.")
            columns = Columns(image_column, label_column, group)
            return self._evaluate(paths[0], _text(root), columns, rerank)

    def embed(self, images: Data, *, root: StrPath | None = None) -> NDArray[np.float32]:
        """A row of unit length for each image. The product of two rows is their similarity."""
        rows = [np.empty((0, self._network.width), np.float32)]
        for path, row in self._each(expand(images, root), self._network.embedding):
            if isinstance(row, Unreadable):
                raise UserError(f"Cannot read {path or 'an image'}: {row}.")
            rows.append(row[None].cpu().numpy())
        return np.concatenate(rows)

    @abc.abstractmethod
    def _stream(
        self,
        sources: Iterable[Source],
        gallery: str | None = None,
        root: str | None = None,
        rerank: int = 0,
    ) -> Iterator[Prediction]: ...

    @abc.abstractmethod
    def _evaluate(
        self, path: str, root: str | None, columns: Columns, rerank: int
    ) -> dict[str, Any]: ...

    def _each(
        self, sources: Iterable[Source], answer: Callable[[Tensor], Iterable[_Answer]]
    ) -> Iterator[tuple[str | None, _Answer | Unreadable]]:
        """Each image's path, and its part of what `answer` makes of the backbone's features."""
        sources = list(sources)
        if span := self._card.preprocessing.value_range:
            files = [source for source in sources if isinstance(source, str)]
            for note in other_range(forms_of(files), span, "these images"):
                log.warning(note)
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
