"""A saved model at work."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from afield._console import log, progress
from afield._data.decode import Unreadable, decode
from afield._data.parallel import attempt_each, chunks
from afield._data.reading import read_path, unify_classes
from afield._errors import UserError, first_few
from afield._model.card import load_card, load_network
from afield._model.hardware import choose_hardware
from afield._model.inference import BATCH, Embedder
from afield._tasks.classify import score

Source = str | os.PathLike[str] | Image.Image


@dataclass(frozen=True)
class Prediction:
    """`path` is None for a PIL image. An unreadable image has no label, and `error` says why."""

    path: str | None
    label: str | None
    confidence: float | None
    error: str | None = None


class Model:
    """A trained classifier. Get one from `afield.load`."""

    def __init__(self, folder: Path, device: str, precision: str | None) -> None:
        self._card = load_card(folder)
        # Unless told otherwise, as it was trained, where the hardware can.
        hardware = choose_hardware(
            device, precision or ("auto" if self._card.precision == "bf16" else "fp32")
        )
        self._network = hardware.place(load_network(folder, self._card))
        self._embed = Embedder(self._network.backbone, hardware)

    @property
    def classes(self) -> list[str]:
        return list(self._card.classes)

    def predict(
        self, images: Source | Iterable[Source], *, root: str | os.PathLike[str] | None = None
    ) -> list[Prediction]:
        """One for each image, in order. Takes PIL images, and paths of images, folders or lists."""
        return list(self._stream(self._expand(images, root)))

    def evaluate(
        self, path: str | os.PathLike[str], *, root: str | os.PathLike[str] | None = None
    ) -> dict[str, Any]:
        """The scores on labelled images, as `afield evaluate --json` prints them."""
        reading = read_path(
            os.fspath(path), root=(root and os.fspath(root)) or None, classes=self.classes
        )
        for note in (*reading.notes, *unify_classes([reading], self.classes)):
            log.warning(note)
        records = [record for record in reading.records if record.label is not None]
        if not records:
            raise UserError(
                f"{reading.path} has no labels to score against. Use afield predict for unlabelled"
                " images."
            )
        index_of = {label: index for index, label in enumerate(self._card.labels)}
        rows, skipped = [], {}
        with progress("Scoring", len(records)) as advance:
            for record, result in zip(records, self._stream(r.path for r in records), strict=True):
                if result.label is None:
                    skipped[record.path] = result.error
                    log.warning(f"Skipping {record.path}: {result.error}.")
                else:
                    rows.append((record.label, index_of[result.label], record.domain))
                advance()
        if not rows:
            raise UserError(f"None of the images in {reading.path} can be read.")
        scores = score(self._card, *zip(*rows, strict=True))
        if not scores["images"]:
            raise UserError(
                f"{reading.path} has none of the model's classes. It has"
                f" {first_few(scores['unseen_classes'])}; the model knows"
                f" {first_few(self.classes)}."
            )
        return {**scores, "skipped": skipped}

    def _expand(
        self, images: Source | Iterable[Source], root: str | os.PathLike[str] | None
    ) -> list[str | Image.Image]:
        sources: list[str | Image.Image] = []
        for entry in [images] if isinstance(images, str | os.PathLike | Image.Image) else images:
            if isinstance(entry, Image.Image):
                sources.append(entry)
            elif isinstance(entry, str | os.PathLike):
                reading = read_path(
                    os.fspath(entry), root=(root and os.fspath(root)) or None, labels=False
                )
                for note in reading.notes:
                    log.warning(note)
                sources += [record.path for record in reading.records]
            else:
                raise UserError(f"predict takes paths and PIL images, not {type(entry).__name__}.")
        return sources

    def _stream(self, sources: Iterable[str | Image.Image]) -> Iterator[Prediction]:
        sources, size, labels = list(sources), self._card.preprocessing.size, self._card.labels
        results = zip(
            sources, attempt_each(lambda source: decode(source, size), sources), strict=True
        )
        for chunk in chunks(results, BATCH):
            answers: Iterator[tuple[int, float]] = iter(())
            if good := [pixels for _, pixels in chunk if not isinstance(pixels, Unreadable)]:
                with torch.no_grad():
                    embedded = self._embed(torch.from_numpy(np.stack(good)).permute(0, 3, 1, 2))
                    indices, confidences = self._card.decide(self._network.classify(embedded)[1])
                answers = zip(indices.tolist(), confidences.tolist(), strict=True)
            for source, pixels in chunk:
                path = source if isinstance(source, str) else None
                if isinstance(pixels, Unreadable):
                    yield Prediction(path, None, None, str(pixels))
                else:
                    index, confidence = next(answers)
                    yield Prediction(path, labels[index], confidence)


def load(
    run: str | os.PathLike[str], *, device: str = "auto", precision: str | None = None
) -> Model:
    """Open the model in a folder that holds model.json and model.safetensors. Needs no network."""
    return Model(Path(run), device, precision)
