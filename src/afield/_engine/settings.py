"""The loop's settings."""

import re
from typing import Literal

from pydantic import Field, field_validator

from afield._model.hardware import Precision
from afield._section import Section


class TrainConfig(Section):
    method: str = "auto"
    task: Literal["classify", "reid"] = "classify"
    steps: int = Field(500, ge=0, le=10**9)
    batch_size: int = Field(32, ge=2, le=65536)  # labelled rows, in each process
    seed: int = Field(0, ge=0, lt=2**63)
    sampler: Literal["balanced", "pooled"] = "balanced"
    domains_per_batch: int | None = Field(None, ge=1)
    images_per_class: int = Field(0, ge=0)  # of each class that a batch holds; 0 draws any
    triplet_weight: float = Field(0.0, ge=0)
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
