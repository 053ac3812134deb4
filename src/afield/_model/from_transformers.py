"""Backbones from Hugging Face transformers, by id or from a local folder."""

import contextlib
import inspect
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, PretrainedConfig
from transformers.utils import logging
from transformers.utils.hub import cached_file

from afield._errors import UserError, first_few
from afield._model.architecture import BackboneSpec, Preprocessing

# Through these a config can name code or other models to fetch.
_UNSAFE = (
    "attn_implementation",
    "experts_implementation",
    "auto_map",
    "quantization",
    "kernels",
    "backbone",
)
_UNUSED = ("id2label", "label2id", "architectures", "transformers_version", "dtype", "torch_dtype")


class Encoder(nn.Module):
    """Makes a transformers model return one row of features an image."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        if hasattr(getattr(model, "pooler", None), "dense"):
            model.pooler = None  # a ViT's pooler is not in classification checkpoints
        self.model = model
        resizes = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self._options = {"interpolate_pos_encoding": True} if resizes else {}

    def forward(self, images: Tensor) -> Tensor:
        output = self.model(pixel_values=images, return_dict=True, **self._options)
        features: Tensor | None = output.get("pooler_output")
        if features is None:
            last = output.last_hidden_state
            features = last[:, 0] if last.ndim == 3 else last.mean((2, 3))
        return features.flatten(1)


def preprocessing_of(name: str) -> Preprocessing:
    file = cached_file(
        name, "preprocessor_config.json", _raise_exceptions_for_missing_entries=False
    )
    config = json.loads(Path(file).read_text(encoding="utf-8")) if file else {}
    size = config.get("crop_size") or config.get("size") or 224
    if isinstance(size, dict):
        size = size.get("height") or size.get("shortest_edge") or 224
    found = {"mean": config.get("image_mean"), "deviation": config.get("image_std")}
    return Preprocessing.model_validate(
        {"size": (size, size), **{k: v for k, v in found.items() if v}}
    )


def load(name: str, pretrained: bool) -> tuple[nn.Module, BackboneSpec]:
    with _quiet():
        stated = PretrainedConfig.get_config_dict(name)[0]
        if "model_type" not in stated or stated["model_type"].startswith("timm"):
            raise UserError(
                f"{name} is not a transformers model with a config.json. For timm weights, give the"
                " timm name as --backbone and the file with --set model.weights=FILE."
            )
        if "vision_config" in stated:  # the image half of a model such as CLIP
            stated = _config(stated).vision_config.to_dict()
        config = _config(stated)
        spec = BackboneSpec(
            library="transformers",
            name=name,
            config=_safe(json.loads(config.to_json_string(use_diff=False))),
        )
        if not pretrained:
            return build(spec), spec
        model, report = AutoModel.from_pretrained(
            name,
            config=config,
            dtype=torch.float32,
            trust_remote_code=False,
            output_loading_info=True,
        )
    missing = [
        key
        for key in report["missing_keys"]
        if not any(part in key for part in ("pooler", "mask_token", "num_batches"))
    ]
    if missing:
        raise UserError(
            f"{name} lacks some of its weights: {first_few(sorted(missing), 3)}. Download it again."
        )
    return Encoder(model), spec


def build(spec: BackboneSpec) -> nn.Module:
    with _quiet():
        return Encoder(AutoModel.from_config(_config(spec.config), trust_remote_code=False))


def _config(stated: dict[str, Any]) -> Any:
    config = AutoConfig.for_model(**_safe(stated))
    if config.model_type.startswith("timm") or "backbone_config" in config.sub_configs:
        raise UserError(
            f"A '{config.model_type}' model wraps another. Give that one as the backbone."
        )
    return config


def _safe(config: dict[str, Any]) -> dict[str, Any]:
    return {
        key: _safe(value) if isinstance(value, dict) else value
        for key, value in config.items()
        if not key.startswith("_")
        and key not in _UNUSED
        and not any(word in key for word in _UNSAFE)
    }


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """Hide the report that the checkpoint's classifier goes unused."""
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity(logging.ERROR)
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
