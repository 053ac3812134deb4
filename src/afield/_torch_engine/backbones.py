"""From a backbone's name to a module that turns images into features."""

import contextlib
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from afield._encoders.downloads import cannot_get
from afield._encoders.weight_names import INSIDE
from afield._errors import UserError, first_few, first_line
from afield._files import damaged
from afield._images.decoding import Size
from afield._settings import ModelConfig
from afield._store.architecture import MOST_PARTS, BackboneSpec, Preprocessing
from afield._torch_engine import bounds, builtin


class Backbone(nn.Module):
    """Takes RGB images from 0 to 1, shaped (N, 3, H, W), and returns (N, width) in fp32."""

    mean: Tensor
    deviation: Tensor
    last_stride = 2
    cut: str | None = None  # the layer whose stored output `forward` may get in place of images
    fixed_norms: tuple[nn.Module, ...] = ()  # the BatchNorm layers before the cut

    def __init__(
        self, encoder: nn.Module, spec: BackboneSpec, preprocessing: Preprocessing
    ) -> None:
        super().__init__()
        self.encoder, self.spec, self.preprocessing = encoder, spec, preprocessing
        for name in ("mean", "deviation"):
            values = torch.tensor(getattr(preprocessing, name)).view(1, 3, 1, 1)
            self.register_buffer(name, values, persistent=False)

    @property
    def parts(self) -> list["Backbone"]:
        """The backbones that it is made of. Each has cached features of its own."""
        return [self]

    @cached_property
    def width(self) -> int:
        with torch.no_grad():
            return self.dry_pass().shape[1]

    def normalize(self, images: Tensor) -> Tensor:
        images = images.flip(1) if self.preprocessing.bgr else images
        # Broadcasting over three interleaved channels is not vectorised. Over whole images it is.
        blank = torch.zeros_like(images[:1])
        return (images - (blank + self.mean)).div_(blank + self.deviation)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in self.fixed_norms:  # or they would learn from the blank image
            layer.eval()
        return self

    def forward(self, images: Tensor) -> Tensor:
        if self.cut and images.shape[1:] != (3, *self.preprocessing.size):
            return self._after_the_cut(self.encoder.get_submodule(self.cut), images)
        features: Tensor = self.encoder(self.normalize(images))
        return features.float()

    def _after_the_cut(self, layer: nn.Module, activations: Tensor) -> Tensor:
        """One blank image takes the pass as far as the cut, whatever the library's code."""

        def swap(module: nn.Module, inputs: Any, output: Any) -> Any:
            return (activations, *output[1:]) if isinstance(output, tuple) else activations

        with layer.register_forward_hook(swap, prepend=True):
            return self.forward(self.mean.new_zeros(1, 3, *self.preprocessing.size))

    def stored_state(self) -> dict[str, Tensor]:
        """Its parameters and buffers, under names that no library's next version changes."""
        if self.spec.library != "transformers":
            return self.state_dict(keep_vars=True)
        encoder: Any = self.encoder
        return {INSIDE + name: value for name, value in encoder.published_state().items()}

    def dry_pass(self) -> Tensor:
        """The features of two blank images. Changes no statistics."""
        training, size = self.training, self.preprocessing.size
        try:
            features: Tensor = self.eval()(self.mean.new_zeros(2, 3, *size))
        except (RuntimeError, ValueError, TypeError, AssertionError) as error:
            raise UserError(
                f"The backbone '{self.spec.name}' cannot take images of {size[0]} x {size[1]}"
                f" pixels ({first_line(error)}). Try another --image-size or --backbone."
            ) from None
        finally:
            self.train(training)
        return features

    def drop_last_stride(self) -> None:
        """Stop the last stage from halving its maps. Only a strided convolution is changed."""
        sides: dict[nn.Module, int] = {}
        hooks = [
            layer.register_forward_hook(lambda own, _, maps: sides.update({own: maps.shape[2]}))
            for layer in self.modules()
            if getattr(layer, "stride", None) in (2, (2, 2)) and not list(layer.children())
        ]
        with torch.no_grad():
            self.dry_pass()
        for hook in hooks:
            hook.remove()
        last = [layer for layer, side in sides.items() if side == min(sides.values())]
        if all(isinstance(layer, nn.Conv2d) for layer in last):
            for layer in last:
                layer.stride = (1, 1)  # type: ignore[assignment]
        self.last_stride = 1


class Combined(Backbone):
    """Several backbones that see the same pixels, with their features side by side."""

    def __init__(self, parts: Sequence[Backbone]) -> None:
        spec = BackboneSpec.joining([(part.spec, part.preprocessing) for part in parts])
        super().__init__(nn.ModuleList(parts), spec, parts[0].preprocessing)

    @property
    def parts(self) -> list[Backbone]:
        return [part for part in self.encoder.children() if isinstance(part, Backbone)]

    @cached_property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    def forward(self, images: Tensor) -> Tensor:
        return torch.cat([functional.normalize(part(images)) for part in self.parts], 1)

    def stored_state(self) -> dict[str, Tensor]:
        return {
            f"{index}.{name}": value
            for index, part in enumerate(self.parts)
            for name, value in part.stored_state().items()
        }


def combine(config: ModelConfig, load: Callable[[ModelConfig], Backbone]) -> Backbone:
    """All get images of the size that the first one does."""
    names = config.backbones
    if not all(names) or len(set(names)) < len(names) or len(names) > MOST_PARTS:
        raise UserError(
            f"--backbone {config.backbone} must join up to {MOST_PARTS} different names with +."
        )
    if config.weights or config.last_stride == 1:
        raise UserError("model.weights and model.last_stride are for a single --backbone.")
    first = load(config.model_copy(update={"backbone": names[0]}))
    sized = config.model_copy(update={"image_size": first.preprocessing.size})
    return Combined([first, *(load(sized.model_copy(update={"backbone": n})) for n in names[1:])])


def load_backbone(config: ModelConfig) -> Backbone:
    if len(config.backbones) > 1:
        return combine(config, load_backbone)
    name = config.backbone
    state = _read_weights(Path(config.weights)) if config.weights else None
    try:
        encoder, spec, preprocessing = _load(config, state)
    except UserError:
        raise
    except Exception as error:  # each hub client has errors of its own, with no common base
        on_hub = "/" in name.removeprefix("timm/") and not os.path.isdir(name)
        if on_hub and not (config.weights and isinstance(error, ValueError | RuntimeError)):
            raise cannot_get(name, error) from None
        if config.weights or os.path.isdir(name):
            raise UserError(
                f"Cannot load {config.weights or name} as '{name}': {first_line(error)}"
            ) from None
        raise UserError(
            f"Cannot get the pretrained weights of '{name}' ({first_line(error)}). Check the name "
            "and the connection. With no connection, give a weights file with --set "
            "model.weights=FILE, or pass --no-pretrained to start from random weights."
        ) from None
    backbone = Backbone(encoder, spec, preprocessing)
    if config.last_stride == 1:
        backbone.drop_last_stride()
    return backbone


def rebuild_backbone(
    spec: BackboneSpec, preprocessing: Preprocessing, state: Mapping[str, Tensor]
) -> Backbone:
    """From what `stored_state` gave, offline."""
    bounds.check_size(preprocessing.size)
    if spec.parts:
        if any(own.size != preprocessing.size for _, own in spec.parts):
            raise ValueError("its backbones take images of different sizes")
        states = [
            {k.partition(".")[2]: v for k, v in state.items() if k.startswith(f"{index}.")}
            for index in range(len(spec.parts))
        ]
        return Combined([rebuild_backbone(*p, s) for p, s in zip(spec.parts, states, strict=True)])
    if spec.library == "transformers":
        from afield._torch_engine import from_transformers

        inner = {name.removeprefix(INSIDE): value for name, value in state.items()}
        return Backbone(from_transformers.build(spec, inner), spec, preprocessing)

    def build() -> nn.Module:
        if spec.library != "timm":
            return builtin.build(spec.name, preprocessing.size)
        from afield._torch_engine import from_timm

        return from_timm.load(spec.name, preprocessing.size, pretrained=False, state=None)[0]

    # Some of timm's models read values as they are built, which a bare shape does not have.
    with contextlib.suppress(RuntimeError):
        bounds.check_fits(build, state)
    backbone = Backbone(build(), spec, preprocessing)
    backbone.load_state_dict(state, assign=True)
    return backbone


def _load(
    config: ModelConfig, state: dict[str, Any] | None
) -> tuple[nn.Module, BackboneSpec, Preprocessing]:
    name = config.backbone.removeprefix("timm/")

    def adjusted(own: Preprocessing) -> tuple[Preprocessing, Size]:
        bounds.check_size(size := config.image_size or own.size)
        return own.model_copy(update=dict(config.decoding(size))), size

    if name in builtin.PREPROCESSING:
        preprocessing, size = adjusted(builtin.PREPROCESSING[name])
        encoder, spec = builtin.build(name, size), BackboneSpec(library="afield", name=name)
        if name == "alexnet" and config.pretrained and state is None:
            state = builtin.download_alexnet()
        if name == "osnet" and config.pretrained and state is None:
            raise UserError(
                "OSNet's pretrained weights cannot be downloaded by name. Give a file with --set"
                " model.weights=FILE, or pass --no-pretrained to start from random weights."
            )
        if state is not None:
            _fill(encoder, state, config)
    elif "/" in name or os.path.isdir(name):
        if not os.path.isdir(name) and (
            os.path.isabs(name) or name.startswith(".") or name.count("/") > 1
        ):
            raise UserError(f"There is no folder at {name}. Check --backbone.")
        from afield._torch_engine import from_transformers, processors

        encoder, spec = from_transformers.load(name, config.pretrained, state)
        with from_transformers.quiet():
            preprocessing, size = adjusted(processors.preprocessing_of(name, spec.config))
    else:
        from afield._torch_engine import from_timm

        preprocessing, size = adjusted(from_timm.preprocessing_of(name))
        encoder, spec = from_timm.load(name, size, config.pretrained or state is not None, state)
    return encoder, spec, preprocessing


def _read_weights(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"There is no file at {path}. Check model.weights.")
    try:
        state: Any = (
            load_file(path)
            if path.suffix == ".safetensors"
            else torch.load(path, "cpu", weights_only=True)
        )
        return {
            key.removeprefix("module."): value
            for key, value in state.get("state_dict", state).items()
        }
    except Exception as error:  # the unpickler raises almost any type
        raise damaged(path, f"it is not a plain file of weights: {type(error).__name__}") from None


def _fill(module: nn.Module, state: dict[str, Any], config: ModelConfig) -> None:
    if missing := module.load_state_dict(state, strict=False).missing_keys:
        raise UserError(
            f"{config.weights} does not fit '{config.backbone}': it lacks {first_few(missing, 3)}."
        )
