"""Backbones from timm."""

from typing import Any

import timm
from torch import nn

from afield._data.decode import Size
from afield._errors import UserError, suggest
from afield._model.architecture import BackboneSpec, Preprocessing
from afield._model.builtin import PREPROCESSING
from afield._model.downloads import announce_download


def preprocessing_of(name: str) -> Preprocessing:
    config = _config(name)
    return Preprocessing(size=config.input_size[1:], mean=config.mean, deviation=config.std)


def load(
    name: str, size: Size, pretrained: bool, state: dict[str, Any] | None
) -> tuple[nn.Module, BackboneSpec]:
    options: dict[str, Any] = {"img_size": size} if _config(name).fixed_input_size else {}
    if pretrained and state is None and _config(name).hf_hub_id:
        announce_download(_config(name).hf_hub_id)
    if state is not None:
        # timm renames other libraries' weights and resizes position embeddings as it loads.
        options["pretrained_cfg_overlay"] = {"state_dict": state, "custom_load": False}
    network: nn.Module = timm.create_model(name, pretrained=pretrained, num_classes=0, **options)
    return network, BackboneSpec(library="timm", name=name)


def _config(name: str) -> Any:
    # A prefix such as "hf-hub:" would make timm fetch a model that a stranger's file names.
    if ":" in name or not timm.is_model(name):
        hint = suggest(name, [*timm.list_models(), *PREPROCESSING])
        hint = hint if hint.startswith("Did") else ""
        raise UserError(
            f"There is no backbone '{name}'. Give a timm name, a Hugging Face id such as "
            f"microsoft/resnet-18, a local folder, alexnet, digits or osnet. {hint}".rstrip()
        )
    try:
        return timm.get_pretrained_cfg(name) or timm.models.PretrainedCfg()
    except RuntimeError:
        tags = timm.list_pretrained(name.split(".")[0] + ".*")
        raise UserError(f"timm has no weights named '{name}'. {suggest(name, tags)}") from None
