"""An ONNX file at work, in onnxruntime."""

import copy
import json
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from afield._arrays import Array
from afield._encoders.onnx_runtime import open_session
from afield._errors import UserError, suggest
from afield._files import damaged
from afield._images.decode import Source, Unreadable, decode
from afield._images.decoding import Decoding
from afield._images.parallel import attempt_each
from afield._predict.predictor import Outputs, Predictor, checksum_of
from afield._store import formats

# Programs unpack a classifier's three outputs, so a file computes this fourth and does not list it.
REVIEW, HIDDEN = "review", "hidden"
# Programs feed only the images, so this second input of a model with several heads is a constant.
SITE = "site"


def is_exported(path: Path) -> bool:
    return path.suffix.lower() == ".onnx" and not path.is_dir()


class OnnxPredictor(Predictor):
    def __init__(self, path: Path) -> None:
        self._session, self.checksum, self.precision = _open(path)
        stored = self._session.get_modelmeta().custom_metadata_map
        version = stored.get("format", "")
        shapes = {output.name: output.shape for output in self._session.get_outputs()}
        self.names = list(shapes)
        try:
            read = stored.keys() & {"labels", "sites", "learnt", "trained", *Decoding.model_fields}
            stated = formats.ONNX.migrated(
                path,
                int(version) if version.isdecimal() else None,
                {key: json.loads(stored[key]) for key in read},
            )
            self.classes = self.labels = list(stated.pop("labels", []))
            self.sites = [str(name) for name in stated.pop("sites", [])]
            self.learnt, trained = _unpacked(stated.pop("learnt", "")), stated.pop("trained", None)
            self._trained = None if trained is None else _unpacked(trained)
            self.scored_labels = self.labels[: shapes.get("probabilities", (0, 0))[1]]
            _, height, width, _ = self._session.get_inputs()[0].shape
            self.decoding = Decoding(**(stated | {"size": (height, width)}))
            if "label" in shapes and not self.labels:
                raise ValueError("it has no labels")
        except (LookupError, TypeError, ValueError) as error:
            raise damaged(path, repr(error)) from None
        has_site = any(own.name == SITE for own in self._session.get_inputs())
        self._chosen = {SITE: np.array(-1)} if has_site else {}

    @property
    def trained(self) -> frozenset[int] | None:
        return self._trained

    def at(self, site: str) -> "OnnxPredictor":
        if site not in self.sites:
            hint = suggest(site, self.sites) if self.sites else "Export it again to name its sites."
            raise UserError(f"The model has no site '{site}'. {hint}")
        own = copy.copy(self)
        own._chosen = {name: np.array(self.sites.index(site)) for name in self._chosen}
        return own

    def of_pixels(self, pixels: Array) -> Outputs:
        found = self._session.run(None, {"images": pixels, **self._chosen})
        return dict(zip(self.names, found, strict=True))

    def _inputs(self, sources: Iterable[Source]) -> Iterator[Array | Unreadable]:
        return attempt_each(partial(decode, how=self.decoding), sources)

    def _of_inputs(self, inputs: Array) -> Outputs:
        return self.of_pixels(inputs)


def packed(checksums: Iterable[int]) -> str:
    return "".join(f"{own:012x}" for own in sorted(checksums))


def _unpacked(text: str) -> frozenset[int]:
    return frozenset(int(text[start : start + 12], 16) for start in range(0, len(text), 12))


def _open(path: Path) -> tuple[Any, str, str]:
    """Its session, its checksum and its precision."""
    if not path.is_file():
        raise UserError(f"There is no file at {path}. Write one with: afield export RUN")
    import onnx

    try:
        model = onnx.load_model_from_string(content := path.read_bytes())
        if any((entry.key, entry.value) == (REVIEW, HIDDEN) for entry in model.metadata_props):
            model.graph.output.add(name=REVIEW)
        for constant in [own for own in model.graph.initializer if own.name == SITE]:
            model.graph.initializer.remove(constant)
            model.graph.input.append(
                onnx.helper.make_tensor_value_info(SITE, constant.data_type, [])
            )
        precision = "int8" if _multiplies_integers(model.graph) else "fp32"
        return open_session(model.SerializeToString()), checksum_of(content), precision
    except Exception as error:  # its errors share no narrower type
        raise damaged(path, error) from None


def _multiplies_integers(graph: Any) -> bool:
    inner = (own.g for node in graph.node for own in node.attribute if own.HasField("g"))
    found = any(node.op_type == "MatMulInteger" for node in graph.node)
    return found or any(map(_multiplies_integers, inner))
