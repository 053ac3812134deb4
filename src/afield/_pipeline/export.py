"""`export`: converting a model, and checking it in onnxruntime before it is written."""

import contextlib
import importlib.util
import json
import logging
import os
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from afield._arrays import Array
from afield._encoders.int8 import check_agreement, images_of, narrowed
from afield._encoders.onnx_runtime import open_session, quiet_onnxruntime
from afield._errors import RunError, UserError, missing_extra
from afield._files import write_atomically
from afield._images.decoding import Decoding, Size
from afield._pipeline.engines import open_engine
from afield._pipeline.hub import model_folder
from afield._predict.exported import HIDDEN, REVIEW, SITE, packed
from afield._predict.predictor import Outputs, trained_on
from afield._store import formats
from afield._store.card import load_card
from afield._store.model import load_model
from afield._tasks.table import task_named

if TYPE_CHECKING:
    from onnx import ModelProto

_TOLERANCE, _INT64 = 1e-3, 7  # the second is its number in ONNX
_MOST_BYTES = 2 * 10**9  # of one protobuf message


def export(
    run: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str] | None = None,
    site: str | None = None,
    details: bool = False,
    precision: str | None = None,
    int8: bool = False,
) -> Path:
    """Write a model as one ONNX file, which runs without torch. It needs the `onnx` extra.

    The file takes "images" as uint8 RGB, shaped (N, height, width, 3). A classifier gives "label"
    (N,), "confidence" (N,) and "probabilities" (N, outputs). A multi-label model gives "tags"
    (N, tags) in place of "label", a regression "value", "low" and "high" (N,), and a
    re-identification model "embedding" (N, D). Nothing is written unless onnxruntime's outputs
    agree with afield's.

    Args:
        run: A `Run`, or any folder that holds model.json and model.safetensors.
        out: The file to write, which must end in .onnx. The default is model.onnx in that folder.
        site: The site whose head every image gets. By default each gets the one that suits it.
        details: Whether a classifier also gives "review" (N,), which is 0 for no mark, 1 for
            "unsure" and 2 for "unfamiliar". One with a `max_error` or a `recall` always does.
        precision: "fp32" or "int8". The default is "int8" for a model that was fitted so. For
            another transformer, that is refused unless the predictions on the run's own images
            stay nearly the same. "fp32" suits runtimes other than onnxruntime.
        int8: Short for `precision="int8"`.

    Returns:
        The path of the file.

    Example:
        >>> afield.export("runs/lima").name
        'model.onnx'
    """
    card = load_card(folder := model_folder(run))
    path = Path(out or ("model.onnx" if folder != Path(run) else folder / "model.onnx"))
    if path.suffix.lower() != ".onnx" or path.is_dir() or not path.parent.is_dir():
        raise UserError(
            f"Cannot write {path}: name a file ending in .onnx in a folder that exists."
        )
    if precision not in (None, "fp32", "int8") or (int8 and precision == "fp32"):
        raise UserError("export takes --precision fp32 or int8. --int8 is short for the second.")
    if not importlib.util.find_spec("onnxscript"):
        raise missing_extra("export", "onnx")
    quiet_onnxruntime()
    (task := task_named(card.task)).check_card(folder, card)
    model, backbone = load_model(folder, card)
    model = model if site is None else model.at(site)
    if sum(own.nbytes for own in (*backbone.values(), *model.layers().values())) > _MOST_BYTES:
        raise UserError("This model is larger than the 2 GB that one ONNX file can hold.")
    precision = "int8" if int8 else precision or ("int8" if card.precision == "int8" else "fp32")
    is_narrowed = precision == "int8" != card.precision
    images, size = images_of(folder, card) if is_narrowed else [], card.preprocessing.size
    engine = open_engine("cpu", precision, floats="fp32")
    encoder = (engine if engine.is_int8 else engine.for_training()).saved(folder, card, backbone)
    with _quiet():
        graph = encoder.to_onnx(
            model, task.torch_side.outputs, task.model._names, _blotches(2, size)
        )
    decoding = card.preprocessing.model_dump(include=Decoding.model_fields.keys() - {"size"})
    sites = [own.card.site for own in model.in_use]
    labels: dict[str, object] = {}
    if task.keeps_head:  # with the checksums that keep what it learnt from out of its scores
        learnt = packed({one for own in model.sites.values() for one in own.learnt})
        trained = None if (known := trained_on(folder)) is None else packed(known)
        labels = {"labels": card.labels, "sites": sites, "learnt": learnt, "trained": trained}
    if model.router:
        del graph.graph.input[1]
        graph.graph.initializer.add(name=SITE, data_type=_INT64, int64_data=[-1])
    for key, value in {"format": formats.ONNX.version, **decoding, **labels}.items():
        graph.metadata_props.add(key=key, value=json.dumps(value))
    _check(graph, lambda pixels: task.model._outputs(model, encoder.encode(pixels)), size)
    if is_narrowed:
        if not encoder.engine.is_int8:
            with _quiet():
                graph = narrowed(graph)
        floats = open_engine("cpu", "fp32").saved(folder, card, backbone)
        check_agreement(graph, images, lambda own: task.model._outputs(model, floats.encode(own)))
    rules = (own.card.review for own in model.in_use)
    details = details or any(rule.max_error or rule.recall for rule in rules)
    if not details and graph.graph.output[-1].name == REVIEW:
        del graph.graph.output[-1]
        graph.metadata_props.add(key=REVIEW, value=HIDDEN)
    write_atomically(path, graph.SerializeToString())
    return path


def _check(graph: "ModelProto", expected: Callable[[Array], Outputs], size: Size) -> None:
    session = open_session(graph.SerializeToString())
    for images in (_blotches(count, size) for count in (1, 5)):
        theirs = session.run(None, {"images": images})
        for ours, found in zip(expected(images).values(), theirs, strict=True):
            scale = max(float(np.abs(ours).max()), 1) if ours.dtype.kind == "f" else 1
            if ours.shape != found.shape or not np.abs(ours - found).max() <= _TOLERANCE * scale:
                raise RunError(
                    "onnxruntime gives other outputs than afield for this model, so nothing was "
                    "written. Try a newer onnxruntime and onnxscript, or another backbone."
                )


def _blotches(count: int, size: Size) -> Array:
    """Random images that differ from each other more than noise does."""
    coarse = np.random.default_rng(count).integers(256, size=(count, 5, 5, 3), dtype=np.uint8)
    return np.stack([np.asarray(Image.fromarray(own).resize(size[::-1])) for own in coarse])


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns about its own internals, which a user cannot act on."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
