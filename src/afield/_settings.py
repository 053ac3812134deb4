"""The tables of a recipe that say what to train, and how."""

import os
import re
from typing import Literal

from pydantic import Field, field_validator

from afield._images.decoding import Background, DecoderVersion, Decoding, Size, ValueRange
from afield._section import Section
from afield._store.architecture import Side, Width

PHOTO_BACKBONE, TEXT_BACKBONE = "facebook/dinov2-small", "google/siglip2-base-patch16-224"
Precision = Literal["auto", "fp32", "bf16", "int8"]


class ModelConfig(Section):
    backbone: str = "resnet18.a1_in1k"
    pretrained: bool = True
    weights: str | None = None  # a local file, in place of a download
    freeze: bool = False
    last_blocks: int | None = Field(None, ge=1)  # train only these, on stored activations
    image_size: tuple[Side, Side] | None = None  # the backbone's own if unset
    pad: bool = False  # keep each image's shape, in place of stretching it to that size
    value_range: ValueRange | None = None  # black and white in 16-bit and float images
    fixed_range: bool = False  # even for an image whose values show another range
    background: Background | None = None  # behind transparent images
    decoder_version: DecoderVersion = 2
    last_stride: int = Field(2, ge=1, le=2)  # 1 keeps the last stage's maps twice as large
    normalize: bool = False  # give every row of the backbone's features the same length
    neck: list[Width] = Field([], max_length=16)  # layers before the features that methods see
    standardize: bool = False  # end the neck with BatchNorm alone
    head: list[Width] = Field([], max_length=16)  # hidden layers of the classifier
    unknown_parts: int = Field(1, ge=1, le=1024)  # outputs that together mean "unknown"

    @field_validator("image_size", mode="before")
    @classmethod
    def _sides(cls, size: object) -> object:
        if isinstance(size, str) and "x" in size:
            return size.split("x")
        return (size, size) if isinstance(size, int | str) else size

    def decoding(self, size: Size) -> Decoding:
        return Decoding(**self.model_dump(include=set(Decoding.model_fields)), size=size)

    @property
    def has_layers_to_learn(self) -> bool:
        """Before the last one."""
        return bool(not self.freeze or self.neck or self.standardize or self.head)

    @property
    def backbones(self) -> list[str]:
        """Several are joined with +, which a folder's name may also hold."""
        whole = os.path.isdir(self.backbone)
        return [self.backbone] if whole else [name.strip() for name in self.backbone.split("+")]


class AugmentConfig(Section):
    flip: bool = True
    zoom: float = Field(1.125, ge=1, le=4)  # half the rows are enlarged this much and cropped
    scale: float = Field(0.0, ge=0, le=0.9)  # every row grows or shrinks by up to this share
    shift: float = Field(0.0, ge=0, le=0.5)  # and moves by up to this share of its side
    color: float = Field(0.0, ge=0, le=0.5)  # how far a channel's black and white move inwards
    invert: float = Field(0.0, ge=0, le=1)  # the probability that a channel becomes its negative
    texture: float = Field(0.0, ge=0, le=1)  # the most that a random pattern moves a pixel
    recolor_unlabeled: bool = True  # whether those three apply to the target's rows too


class OpenSetConfig(Section):
    enabled: bool = False
    reject: float = Field(0.05, gt=0, lt=1)  # the share of source validation below the threshold


class TrainConfig(Section):
    method: str = "auto"
    task: str = "classify"
    steps: int = Field(500, ge=0, le=10**9)
    batch_size: int = Field(32, ge=2, le=65536)  # labelled rows, in each process
    seed: int = Field(0, ge=0, lt=2**63)
    sampler: Literal["balanced", "pooled"] = "balanced"
    domains_per_batch: int | None = Field(None, ge=1)
    images_per_class: int = Field(0, ge=0)  # of each class that a batch holds; 0 draws any
    triplet_weight: float = Field(0.0, ge=0)
    cosine_scale: float = Field(0.0, ge=0, le=1000)  # 0 is a linear classifier
    cosine_margin: float = Field(0.3, ge=0, le=2)
    label_smoothing: float = Field(0.0, ge=0, lt=1)
    average: Literal["none", "ema", "swad"] = "none"
    average_span: float = Field(0.2, gt=0, le=1)  # the moving average's memory, in shares of a run
    report: bool = True
    device: str = "auto"
    precision: Precision = "auto"
    devices: int = Field(1, ge=1, le=4096)
    checkpoint_seconds: float = Field(60, ge=0)


class OptimizerConfig(Section):
    name: Literal["adamw", "sgd"] = "adamw"
    lr: float = Field(2e-4, gt=0)
    head_lr_factor: float = Field(10.0, gt=0)  # for every layer outside the backbone
    momentum: float = Field(0.9, ge=0, lt=1)  # AdamW's β₁
    weight_decay: float = Field(1e-4, ge=0)
    schedule: Literal["cosine", "constant", "step"] = "cosine"
    decay: float = Field(0.1, gt=0, le=1)  # the step schedule multiplies by this...
    decay_every: int = Field(20000, ge=1)  # ...this often
    warmup: float = Field(0.0, ge=0, le=1)  # a share of the steps
    head_first: float = Field(0.0, ge=0, lt=1)  # the backbone waits for this share of the steps


class AutoConfig(Section):
    budget: str | None = None
    reasons: list[str] = []  # written by the plan, for people
    chosen: list[str] = []  # written by a run: the settings that were not left to a default

    @property
    def seconds(self) -> float | None:
        return _seconds(self.budget) if self.budget else None

    @field_validator("budget")
    @classmethod
    def _is_a_time(cls, budget: str | None) -> str | None:
        if budget is not None and not _seconds(budget):
            raise ValueError("give a time such as 90s, 10m or 1h30m")
        return budget


def _seconds(text: str) -> float:
    """0 if the text is not a time."""
    part = r"\s*(\d{1,6}(?:\.\d+)?)\s*(h(?:rs?|ours?)?|m(?:ins?|inutes?)?|s(?:ecs?|econds?)?)\s*"
    parts = (
        re.findall(part, text.lower()) if re.fullmatch(f"(?:{part}){{1,3}}", text.lower()) else []
    )
    return sum(float(count) * {"h": 3600, "m": 60, "s": 1}[unit[0]] for count, unit in parts)
