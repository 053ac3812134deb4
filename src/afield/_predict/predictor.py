"""From images to named arrays, by a run's folder or by an ONNX file."""

import abc
import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from afield._arrays import Array
from afield._console import log
from afield._encoders.base import BATCH, Encoder
from afield._encoders.cache import FeatureCache
from afield._encoders.extractor import Extractor, Picture
from afield._errors import UserError
from afield._images.decode import Source, Unreadable
from afield._images.decoding import Decoding
from afield._images.forms import reading_notes
from afield._images.parallel import chunks
from afield._readers.lineage import lineage_of
from afield._store.dataset import read_dataset
from afield._store.model import FittedModel
from afield._store.run_folder import CARD, IMAGES
from afield._store.state import short_checksum

Outputs = dict[str, Array]  # each with a row for each image
_MOST_HELD = 256


class Predictor(abc.ABC):
    decoding: Decoding
    classes: list[str]
    labels: list[str]  # the classes, and then `unknown` if the model can say it
    scored_labels: list[str]  # those that have a probability
    sites: list[str]  # the names of its heads
    checksum: str  # the start of the SHA-256 of its model.json, or of the ONNX file
    learnt: frozenset[int]  # the short checksums of the target images whose labels it learnt

    @property
    @abc.abstractmethod
    def trained(self) -> frozenset[int] | None:
        """The same of its source images, if those are on record."""

    def learnt_among(self, digests: Iterable[str]) -> set[str]:
        """The images that cannot score it, whether of a source or a target."""
        if self.trained is None:
            log.warning(
                f"The model {self.checksum} comes without its run, which lists its source images."
                " Any of those among these will flatter it."
            )
        known = self.learnt | (self.trained or set())
        return {digest for digest in digests if short_checksum(digest) in known}

    @abc.abstractmethod
    def at(self, site: str) -> "Predictor":
        """One that gives every image that site's head."""

    @abc.abstractmethod
    def of_pixels(self, pixels: Array) -> Outputs:
        """Of images that are already decoded."""

    @abc.abstractmethod
    def _inputs(self, sources: Iterable[Source]) -> Iterator[Array | Unreadable]: ...

    @abc.abstractmethod
    def _of_inputs(self, inputs: Array) -> Outputs: ...

    def each(
        self, sources: Iterable[Source], split: Callable[[Outputs], Iterable[Any]]
    ) -> Iterator[tuple[str | None, Any]]:
        """Each image's path, and its part of what `split` makes, or else why it is `Unreadable`."""
        first = _first_of(rest := iter(sources))
        for note in reading_notes(first, self.decoding, "the input"):
            log.warning(note)
        sources, again = itertools.tee(itertools.chain(first, rest))
        for chunk in chunks(zip(sources, self._inputs(again), strict=True), BATCH):
            good = [own for _, own in chunk if not isinstance(own, Unreadable)]
            parts = iter(split(self._of_inputs(np.stack(good))) if good else ())
            for source, own in chunk:
                path = source if isinstance(source, str) else None
                yield path, own if isinstance(own, Unreadable) else next(parts)


class RunPredictor(Predictor):
    def __init__(
        self,
        folder: Path,
        model: FittedModel,
        encoder: Encoder,
        outputs: Callable[[FittedModel, Array], Outputs],
    ) -> None:
        self.folder, self.sites = folder, model.names
        self.model, self.encoder, self._outputs, card = model, encoder, outputs, model.card
        self.decoding, self.classes, self.labels = card.preprocessing, card.classes, card.labels
        self.scored_labels = card.labels[: model.outputs]
        self._extractor = Extractor(encoder, FeatureCache.if_filled(encoder))
        self.checksum = checksum_of((folder / CARD).read_bytes())
        self.learnt = frozenset[int]().union(*(own.learnt for own in model.sites.values()))

    @cached_property
    def trained(self) -> frozenset[int] | None:
        try:
            return trained_on(self.folder)
        except UserError:  # the model works without that file
            return None

    def at(self, site: str) -> "RunPredictor":
        return RunPredictor(self.folder, self.model.at(site), self.encoder, self._outputs)

    def of_pixels(self, pixels: Array) -> Outputs:
        return self._of_inputs(self.encoder.encode(pixels))

    def _inputs(self, sources: Iterable[Source]) -> Iterator[Array | Unreadable]:
        return self._extractor.rows(map(Picture, sources))

    def _of_inputs(self, inputs: Array) -> Outputs:
        embedding = self.model.neck.embedding(inputs)
        return {"features": inputs, "embedding": embedding, **self._outputs(self.model, inputs)}


def checksum_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def trained_on(run: Path) -> frozenset[int] | None:
    if not (run / IMAGES).is_file():
        return None
    dataset = lineage_of(run, read_dataset(run / IMAGES)).dataset
    is_adapted = not dataset.train and bool(dataset.target) and not dataset.domains
    return None if is_adapted else frozenset(short_checksum(i.digest) for i in dataset.train)


def _first_of(sources: Iterator[Source]) -> list[Source]:
    """Any number of paths, but no more pictures than easily fit in memory."""
    first, pictures = [], 0
    while pictures < _MOST_HELD and (source := next(sources, None)) is not None:
        first.append(source)
        pictures += not isinstance(source, str)
    return first
