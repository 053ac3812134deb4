"""What every saved model can do."""

import abc
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from afield._arrays import Array
from afield._errors import UserError
from afield._images.decode import Source, Unreadable
from afield._predict.prediction import Prediction
from afield._predict.predictor import Outputs, Predictor, RunPredictor
from afield._predict.sources import StrPath, each_source, scratch
from afield._readers.notebook.in_memory import Data, as_paths
from afield._readers.records import Columns
from afield._store.label_files import inert_label
from afield._store.model import FittedModel


class Scoring(NamedTuple):
    """How `evaluate` was asked to read its images."""

    root: str | None = None
    columns: Columns = Columns()
    rerank: int = 0
    random: bool = False
    site: str | None = None
    is_recorded: bool = False  # whether they may become the run's verdict


class Model(abc.ABC):
    """A trained model, which you get from `afield.load` and do not build yourself.

    It names a class, gives tags, predicts a number, or finds the same person or object among the
    known images of a gallery.

    Example:
        >>> model = afield.load("runs/lima")
        >>> labels = [answer.label for answer in model.predict("photos/oslo")]
    """

    _names: tuple[str, ...]  # of the outputs, in the order that an ONNX file has them
    _columns: tuple[str, ...] = ("label", "confidence")  # of its CSV, before the error
    _fields: tuple[str, ...] = ()  # of a prediction, that `serve` answers with

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor

    @property
    def classes(self) -> list[str]:
        """The names of the classes that the model learnt, in the order of its outputs.

        Example:
            >>> afield.load("runs/lima").classes
            ['cat', 'dog']
        """
        return list(self._predictor.classes)

    @property
    def sites(self) -> list[str]:
        """The names of its heads: one for each site that it was adapted to, and "sources".

        Example:
            >>> afield.load("runs/lima").sites
            ['sources', 'lima']
        """
        return list(self._predictor.sites)

    def predict(
        self,
        images: Data,
        *,
        root: StrPath | None = None,
        gallery: StrPath | None = None,
        image_column: str | None = None,
        rerank: int = 0,
        site: str | None = None,
    ) -> list[Prediction]:
        """Give each image its class, its tags or its number, or its nearest matches in a gallery.

        Args:
            images: A path to an image, a folder or a table, a DataFrame, a torch or Hugging
                Face dataset, a DataLoader, a PIL image, a NumPy array or a tensor of one image or
                a stack of them, or a list of any of those. Any labels are ignored. Arrays must be
                RGB: OpenCV's BGR needs `image[..., ::-1]` first.
            root: Where the paths in a table start.
            gallery: The known images to match against. Re-identification needs it, and a
                classifier refuses it.
            image_column: The column of a table that holds the images.
            rerank: For re-identification only, the number of neighbours by which matches are
                ranked again (Zhong et al., 2017), from 2 to 100. Give about as many as an
                identity has images in the gallery, such as 20 for Market-1501. 0 turns it off.
            site: One of `sites`, whose head every image gets. By default each image gets the head
                that suits it.

        Returns:
            A `Prediction` for each image, in order. An unreadable image gets one with an `error`.

        Example:
            >>> from PIL import Image
            >>> (answer,) = afield.load("runs/lima").predict(Image.new("RGB", (64, 48)))
            >>> answer.label in ("cat", "dog")
            True
        """
        sources = each_source(images, root, image_column)
        return list(self._at(site)._stream(sources, _text(gallery), _text(root), rerank))

    def evaluate(
        self,
        path: Data,
        *,
        root: StrPath | None = None,
        image_column: str | None = None,
        label_column: str | None = None,
        group: str | None = None,
        rerank: int = 0,
        site: str | None = None,
        random: bool = False,
    ) -> dict[str, Any]:
        """Score the model on labelled images. Any that it learnt from are left out.

        A run's own sources, given alone, are all scored, and "training_score" is then true.

        Args:
            path: One collection of labelled images, in any form that `afield.train` takes.
                Arrays must be RGB, not OpenCV's BGR.
            root: Where the paths in a table start.
            image_column, label_column: The columns of a table that hold the images and labels.
            group: A column, such as a patient, whose rows are not independent. The interval of
                the accuracy allows for that.
            rerank: For re-identification only, the number of neighbours, as in `predict`.
            site: The site whose head to score, as in `predict`.
            random: States that the images were drawn at random from the run's target. The figure
                then becomes that site's verdict in the run's metrics.json.

        Returns:
            The dict that `afield evaluate --json` prints, with scores from 0 to 1. A classifier's
            has "accuracy" and each class's "recall". For tags it has "macro_f1", "map" (the mean
            average precision) and "per_class". For numbers it has "mae", "rmse", "r2" and
            "spearman", the first two in their unit. In re-identification it has "map" and "rank1".
            "skipped" names the images that could not be read.

        Example:
            >>> scores = afield.load("runs/lima").evaluate("photos/oslo")
            >>> 0 <= scores["accuracy"] <= 1
            True
        """
        with scratch() as folder:
            if len(paths := as_paths(path, folder, "images", _text(root))) != 1:
                raise UserError(f"evaluate takes one collection of images, not {len(paths):,}.")
            columns = Columns(image_column, label_column, group)
            asked = Scoring(_text(root), columns, rerank, random, site, is_recorded=random)
            return self._at(site)._evaluate(paths[0], asked)

    def embed(self, images: Data, *, root: StrPath | None = None) -> NDArray[np.float32]:
        """Turn images into vectors, for search or clustering.

        Args:
            images: N images, in any form that `predict` takes. An unreadable one is a `UserError`.
                Arrays must be RGB, not OpenCV's BGR.
            root: Where the paths in a table start.

        Returns:
            A float32 array (N, D) whose rows have length 1, so that the dot product of two rows
            is their similarity.

        Example:
            >>> rows = afield.load("runs/lima").embed("photos/oslo")
            >>> similarities = rows @ rows.T
            >>> round(float(similarities[0, 0]), 3)
            1.0
        """
        rows = [np.empty((0, self._run("embed").model.neck.width), np.float32)]
        for path, row in self._predictor.each(each_source(images, root), itemgetter("embedding")):
            if isinstance(row, Unreadable):
                raise UserError(f"Cannot read {path or 'an image'}: {row}.")
            rows.append(row[None])
        return np.concatenate(rows)

    @classmethod
    @abc.abstractmethod
    def _outputs(cls, model: FittedModel, features: Array) -> Outputs:
        """The arrays of `_names`, from the encoder's features."""

    @abc.abstractmethod
    def _decoder(
        self, gallery: str | None = None, root: str | None = None, rerank: int = 0
    ) -> Callable[[Outputs], Iterable[Prediction]]:
        """What turns those arrays into a prediction for each image, with no path."""

    @abc.abstractmethod
    def _evaluate(self, path: str, asked: Scoring) -> dict[str, Any]: ...

    def _cells(self, prediction: Prediction) -> Sequence[str]:
        """For `_columns`."""
        return inert_label(prediction.label or ""), f"{prediction.confidence:.6f}"

    @abc.abstractmethod
    def _more_columns(self, details: bool) -> list[str]:
        """Of the CSV of predictions, after the error."""

    @abc.abstractmethod
    def _more_cells(self, prediction: Prediction) -> Sequence[str]:
        """For those columns, with details. The ones that are not wanted are cut off."""

    def _at(self, site: str | None) -> Self:
        return self if site is None else type(self)(self._predictor.at(site))

    def _stream(
        self,
        sources: Iterable[Source],
        gallery: str | None = None,
        root: str | None = None,
        rerank: int = 0,
    ) -> Iterator[Prediction]:
        return (
            Prediction(path, None, None, str(found))
            if isinstance(found, Unreadable)
            else dataclasses.replace(found, path=path)
            for path, found in self._predictor.each(sources, self._decoder(gallery, root, rerank))
        )

    def _of_pixels(self, images: Sequence[Array]) -> list[Prediction]:
        return list(self._decoder()(self._predictor.of_pixels(np.stack(images))))

    def _run(self, to_do: str) -> RunPredictor:
        if not isinstance(self._predictor, RunPredictor):
            raise UserError(f"An .onnx file cannot do that. To {to_do}, name the run's folder.")
        return self._predictor


def refuse_matching(gallery: str | None, rerank: int) -> None:
    for option in (name for name, own in (("--gallery", gallery), ("--rerank", rerank)) if own):
        raise UserError(f"{option} is for models trained with --task reid. Leave it out.")


def _text(path: StrPath | None) -> str | None:
    return os.fspath(path) if path else None
