"""The two default backbones, read from the Hub's files with neither torch nor transformers."""

import json
from typing import Any

from safetensors import SafetensorError, safe_open

from afield._encoders import downloads
from afield._encoders.weight_names import INSIDE
from afield._files import damaged
from afield._settings import ModelConfig
from afield._store.architecture import BackboneSpec, Preprocessing
from afield._store.model import Tensors

_UNUSED = ("architectures", "transformers_version", "dtype", "torch_dtype")


def read(name: str, model: ModelConfig) -> tuple[BackboneSpec, Preprocessing, Tensors]:
    config = json.loads((downloads.with_config(name) / "config.json").read_bytes())
    prefix = "vision_model." * ("vision_config" in config)
    stated = config.get("vision_config", config)
    kept = {key: value for key, value in stated.items() if key not in _UNUSED}
    processor = json.loads(
        (downloads.with_processor(name) / "preprocessor_config.json").read_bytes()
    )
    size = processor.get("crop_size") or processor["size"]
    preprocessing = Preprocessing(
        **dict(model.decoding(model.image_size or (size["height"], size["width"]))),
        mean=processor["image_mean"],
        deviation=processor["image_std"],
    )
    with opened(name) as file:
        names = [own for own in file.keys() if own.startswith(prefix)]  # noqa: SIM118
        tensors = {INSIDE + own.removeprefix(prefix): file.get_tensor(own) for own in names}
    return BackboneSpec(library="transformers", name=name, config=kept), preprocessing, tensors


def opened(name: str) -> Any:
    path = downloads.with_weights(name) / "model.safetensors"
    try:
        return safe_open(path, "np")
    except SafetensorError as error:
        raise damaged(path, error) from None
