"""Backbones from Hugging Face transformers, by id or from a local folder."""

import contextlib
import inspect
import json
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, PretrainedConfig
from transformers.core_model_loading import revert_weight_conversion
from transformers.utils import logging

from afield._encoders import downloads
from afield._encoders.weight_names import comparable
from afield._errors import UserError, first_few
from afield._store.architecture import BackboneSpec
from afield._torch_engine import bounds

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
_CLASS_TOKENS = ("cls_token", "class_embedding", "class_token")
_READ_AT_THE_CLASS_TOKEN = ("dinov2", "dinov2_with_registers", "clip_vision_model")
_NO_CODE = {"trust_remote_code": False}
# Unless told not to, transformers may fetch compiled layers from the Hub, and run them.
AS_PUBLISHED = {"dtype": torch.float32, "use_kernels": False}
_LOADING = {**AS_PUBLISHED, "output_loading_info": True}


class Encoder(nn.Module):
    """Makes a transformers model return one row of features an image."""

    def __init__(self, model: Any, spec: BackboneSpec) -> None:
        super().__init__()
        if hasattr(getattr(model, "pooler", None), "dense"):
            model.pooler = None  # a ViT's pooler is not in classification checkpoints
        self.model = model
        resizes = "interpolate_pos_encoding" in inspect.signature(model.forward).parameters
        self._options = {"interpolate_pos_encoding": True} if resizes else {}
        self._averages, self._masks = spec.pooling == "mean", model.config.model_type == "vit_mae"
        if self._masks:
            model.config.mask_ratio = 0.0

    def forward(self, images: Tensor) -> Tensor:
        options: dict[str, Any] = dict(self._options)
        if self._masks:  # MAE shuffles its patches by this noise, even when it hides none
            down, across = (side // self.model.config.patch_size for side in images.shape[2:])
            order = torch.arange(down * across, dtype=torch.float32, device=images.device)
            options["noise"] = order.expand(images.shape[0], -1)
        output = self.model(pixel_values=images, return_dict=True, **options)
        features: Tensor | None = output.get("pooler_output")
        if features is None:
            last = output.last_hidden_state
            if last.ndim == 3:
                features = last.mean(1) if self._averages else last[:, 0]
            else:
                features = last.mean((2, 3))
        return features.flatten(1)

    @contextlib.contextmanager
    def sparing(self) -> Iterator[None]:
        """Within this, the last block's MLP sees only the class token, as no other is read."""
        mlps = [layer for name, layer in self.model.named_modules() if name.endswith(".mlp")]
        with contextlib.ExitStack() as hooks:
            if mlps and self.model.config.model_type in _READ_AT_THE_CLASS_TOKEN:
                # The sum with the block's input then spreads that one row over all tokens.
                hooks.enter_context(mlps[-1].register_forward_pre_hook(lambda _, x: x[0][:, :1]))
            yield

    def published_state(self) -> dict[str, Tensor]:
        """The model's own parameters and buffers, under the names that they are published by."""
        state = _published(_blank(self.model.config), self.model.state_dict(keep_vars=True))
        # Only some versions put this before every name of a CLIP or a SigLIP.
        return {name.removeprefix("vision_model."): value for name, value in state.items()}


def load(
    name: str, pretrained: bool, state: Mapping[str, Tensor] | None
) -> tuple[nn.Module, BackboneSpec]:
    with quiet():
        stated = PretrainedConfig.get_config_dict(downloads.with_config(name))[0]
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
            pooling="mean" if _lacks_a_summary(_blank(config)) else "own",
        )
        if state is not None:
            return build(spec, state), spec
        if not pretrained:
            return Encoder(AutoModel.from_config(_config(spec.config), **_NO_CODE), spec), spec
        folder = downloads.with_weights(name)
        model, report = AutoModel.from_pretrained(folder, config=config, **_LOADING, **_NO_CODE)
    if missing := _missing(report):
        raise UserError(f"{name} lacks some of its weights: {missing}. Download it again.")
    return Encoder(model, spec), spec


def build(spec: BackboneSpec, state: Mapping[str, Tensor]) -> nn.Module:
    """With these weights, under their published names or any version's inner ones."""
    with quiet():
        bounds.check_counts(spec.config, state)
        blank = _blank(_config(spec.config))
        bounds.check_fits(lambda: blank, state)  # transformers would fill in whatever is missing
        names = {comparable(name): name for name in _published(blank, blank.state_dict())}
        state = {names.get(comparable(name), name): value for name, value in state.items()}
        model, report = type(blank).from_pretrained(
            None, config=blank.config, state_dict=state, **_LOADING
        )
    if missing := _missing(report):
        raise ValueError(f"it lacks {missing}")
    return Encoder(model, spec)


def _blank(config: Any) -> Any:
    """The model's shape, with no memory behind it."""
    with quiet(), torch.device("meta"):
        return AutoModel.from_config(config, **_NO_CODE)


def _lacks_a_summary(blank: Any) -> bool:
    """Whether the model has no class token and no pooling of its own, as I-JEPA."""
    pooler = getattr(blank, "pooler", None)
    if pooler is not None and not hasattr(pooler, "dense"):
        return False
    if getattr(blank.config, "vision_use_head", blank.config.model_type.startswith("siglip")):
        return False
    return not any(word in name for name, _ in blank.named_parameters() for word in _CLASS_TOKENS)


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
def quiet() -> Iterator[None]:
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
