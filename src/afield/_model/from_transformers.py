"""Backbones from Hugging Face transformers, by id or from a local folder."""

import contextlib
import inspect
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, PretrainedConfig
from transformers.core_model_loading import revert_weight_conversion
from transformers.utils import logging
from transformers.utils.hub import cached_file

from afield._errors import UserError, first_few
from afield._model.architecture import BackboneSpec, Preprocessing
from afield._model.weight_names import comparable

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
_OPTIONAL = ("pooler", "mask_token", "num_batches", "relative_position_index")
_NO_CODE = {"trust_remote_code": False}
_LOADING = {"dtype": torch.float32, "output_loading_info": True}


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

    def published_state(self) -> dict[str, Tensor]:
        """The model's own parameters and buffers, under the names that they are published by."""
        state = _published(_blank(self.model.config), self.model.state_dict(keep_vars=True))
        # Only some versions put this before every name of a CLIP or a SigLIP.
        return {name.removeprefix("vision_model."): value for name, value in state.items()}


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


def load(
    name: str, pretrained: bool, state: Mapping[str, Tensor] | None
) -> tuple[nn.Module, BackboneSpec]:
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
        if state is not None:
            return build(spec, state), spec
        if not pretrained:
            return Encoder(AutoModel.from_config(_config(spec.config), **_NO_CODE)), spec
        model, report = AutoModel.from_pretrained(name, config=config, **_LOADING, **_NO_CODE)
    if missing := _missing(report):
        raise UserError(f"{name} lacks some of its weights: {missing}. Download it again.")
    return Encoder(model), spec


def build(spec: BackboneSpec, state: Mapping[str, Tensor]) -> nn.Module:
    """With these weights, under their published names or any version's inner ones."""
    with _quiet():
        blank = _blank(_config(spec.config))
        # transformers would fill whatever is missing, however much a stranger's config asks for.
        if sum(map(torch.numel, blank.parameters())) > 2 * sum(map(torch.numel, state.values())):
            raise ValueError("it holds too few weights for that model")
        names = {comparable(name): name for name in _published(blank, blank.state_dict())}
        state = {names.get(comparable(name), name): value for name, value in state.items()}
        model, report = type(blank).from_pretrained(
            None, config=blank.config, state_dict=state, **_LOADING
        )
    if missing := _missing(report):
        raise ValueError(f"it lacks {missing}")
    return Encoder(model)


def _blank(config: Any) -> Any:
    """The model's shape, with no memory behind it."""
    with _quiet(), torch.device("meta"):
        return AutoModel.from_config(config, **_NO_CODE)


def _published(blank: Any, state: dict[str, Tensor]) -> dict[str, Tensor]:
    """As `save_pretrained` does it. A loaded model would also undo the quirks of its own file."""
    return dict(revert_weight_conversion(blank, state))


def _missing(report: dict[str, Any]) -> str:
    needed = (key for key in report["missing_keys"] if not any(part in key for part in _OPTIONAL))
    return first_few(sorted(needed), 3)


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
