"""Narrowing an exported transformer to int8, and checking it on the run's own images."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from afield._arrays import Array
from afield._console import log, progress
from afield._encoders.onnx_runtime import open_session, quiet_onnxruntime
from afield._errors import RunError, UserError
from afield._images.decode import Pixels, Unreadable, decode
from afield._images.parallel import attempt_each
from afield._readers.moved import load_dataset
from afield._store.card import Card
from afield._store.dataset import sample_rows
from afield._store.run_folder import IMAGES

if TYPE_CHECKING:
    from onnx import ModelProto

_MOST_IMAGES, _FEWEST_IMAGES, _LEAST_AGREEMENT = 200, 20, 0.95
_NEAR = 0.05


def images_of(run: Path, card: Card) -> list[Pixels]:
    """The target's first, since answers there are the closest calls."""
    pixels: list[Pixels] = []
    if (run / IMAGES).is_file():
        data = load_dataset(run / IMAGES)
        roles = (data.target, data.test, data.validation, data.train)
        paths = [own[row].path for own in roles for row in sample_rows(own, _MOST_IMAGES)]
        found = attempt_each(lambda path: decode(path, card.preprocessing), paths[:_MOST_IMAGES])
        pixels = [own for own in found if not isinstance(own, Unreadable)]
    if len(pixels) < _FEWEST_IMAGES:
        raise UserError(
            f"--int8 is checked on {_FEWEST_IMAGES} or more of the run's own images, and {run} has"
            f" {len(pixels)} that can be read. Export from the whole run, beside its images."
        )
    return pixels


def narrowed(model: "ModelProto") -> "ModelProto":
    """Only the products of tokens and weights, which are nearly all of a transformer's work."""
    quiet_onnxruntime()
    import onnx
    from onnxruntime.quantization import quantize_dynamic

    from afield._encoders.exporting import an_image_at_a_time

    ranks = {own.name: len(own.type.tensor_type.shape.dim) for own in model.graph.value_info}
    weights = {own.name for own in model.graph.initializer}
    nodes = [
        node.name
        for node in model.graph.node
        if node.op_type == "MatMul" and node.input[1] in weights and ranks.get(node.input[0], 0) > 2
    ]
    if not nodes:
        raise UserError("--int8 is for transformer backbones, and this model has none.")
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    del copy.graph.value_info[:]  # the quantiser turns some weights, and infers shapes again
    with tempfile.TemporaryDirectory() as scratch:
        # Seven bits a weight, as the sums of eight overflow on processors without VNNI.
        options = {"nodes_to_quantize": nodes, "per_channel": True, "reduce_range": True}
        quantize_dynamic(copy, file := Path(scratch, "int8.onnx"), ["MatMul"], **options)
        return an_image_at_a_time(onnx.load(file))


def check_agreement(
    graph: "ModelProto", images: list[Pixels], in_floats: Callable[[Array], dict[str, Array]]
) -> None:
    session, pairs = open_session(graph.SerializeToString()), []
    with progress("Checking int8", len(images)) as advance:
        for image in (own[None] for own in images):
            first = next(iter(in_floats(image).values()))
            pairs.append((first, session.run(None, {"images": image})[0]))
            advance()
    answers = [*map(np.concatenate, zip(*pairs, strict=True))]
    if answers[0].dtype.kind != "f":
        agreement, what = (answers[0] == answers[1]).mean(), "The labels agree on"
    elif answers[0].ndim == 1:
        near = np.abs(answers[0] - answers[1]) <= _NEAR * np.ptp(answers[0])
        agreement, what = near.mean(), f"The values are within {_NEAR:.0%} of their range on"
    else:
        agreement, what = (answers[0] * answers[1]).sum(1).mean(), "The embeddings agree by"
    found = f"{what} {agreement:.1%} of {len(images)} of the run's images, in int8 and in fp32."
    if agreement < _LEAST_AGREEMENT:
        raise RunError(
            f"{found} That is under {_LEAST_AGREEMENT:.0%}, so nothing was written. Export it"
            " without --int8."
        )
    log.info(found)
