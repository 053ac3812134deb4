"""The device and precision that a network runs in."""

import os
import re
import warnings
from dataclasses import dataclass
from typing import Literal, TypeVar

import torch
from torch import nn

from afield._console import log
from afield._errors import UserError, first_line

_Module = TypeVar("_Module", bound=nn.Module)
_NO_MEMORY = re.compile("out of memory|can't allocate memory|not enough memory|std::bad_alloc")


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    precision: Literal["fp32", "bf16"]

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.precision == "bf16")

    def place(self, module: _Module) -> _Module:
        module.to(self.device)
        if self.device.type != "mps":  # whose backward pass fails on channels-last views
            for parameter in module.parameters():
                if parameter.ndim == 4:
                    parameter.data = parameter.data.contiguous(memory_format=torch.channels_last)
        return module


def choose_hardware(device: str = "auto", precision: str = "auto") -> Hardware:
    chosen = _device(device)
    native = _has_bf16(chosen)
    if precision == "bf16" and not native:
        log.warning("This hardware has no bf16 instructions, so --precision fp32 would be faster.")
    return Hardware(
        chosen, "bf16" if precision == "bf16" or (precision == "auto" and native) else "fp32"
    )


def _device(name: str) -> torch.device:
    if name == "auto":
        if not torch.cuda.device_count():
            return torch.device("mps" if torch.mps.is_available() else "cpu")
        try:
            return _device("cuda")
        except _Unusable as error:
            log.warning(f"{error} The CPU is used instead.")
            return torch.device("cpu")
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"
    present = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    present += ["mps"] if torch.mps.is_available() else []
    if name not in present:
        raise UserError(
            f"--device {name} is not available here. This machine has: {', '.join(present)}."
        )
    if name.startswith("cuda"):
        _try_out(name)
    return torch.device(name)


class _Unusable(UserError):
    pass


def _try_out(gpu: str) -> None:
    """torch lists a GPU that it has no kernels for, or whose driver is too old."""
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device=gpu).add(1).item()
    except RuntimeError as error:
        raise _Unusable(
            f"This build of torch cannot use the GPU {gpu} ({first_line(error)}). Update its"
            " driver, install a torch that is built for it, or pass --device cpu."
        ) from None


def is_out_of_memory(error: BaseException) -> bool:
    """Only CUDA has a type for it."""
    worded = isinstance(error, RuntimeError) and _NO_MEMORY.search(str(error))
    return isinstance(error, torch.OutOfMemoryError | MemoryError) or bool(worded)


def _has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    # torch's own is_bf16_supported is also true where oneDNN only emulates it.
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
