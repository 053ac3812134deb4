"""Choosing the engine. Until torch's is opened, no command has waited for torch."""

import functools
import os
import platform
import shutil

from afield._console import log
from afield._encoders.base import Encoder, Engine
from afield._errors import UserError
from afield._store.card import Card

_PRECISIONS = ("auto", "fp32", "bf16", "int8")
# Of NVIDIA's driver, of AMD's, and of either under WSL.
_GPU_FILES = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg")


def open_engine(device: str = "auto", precision: str = "auto", floats: str = "auto") -> Engine:
    """`floats` is the precision of what has no int8 form: other backbones, training and GPUs."""
    if precision not in _PRECISIONS:
        raise UserError(f"--precision is auto, fp32, bf16 or int8, not '{precision}'.")

    @functools.cache
    def torch() -> Engine:
        from afield._torch_engine.engine import TorchEngine

        return TorchEngine(device, floats if precision == "int8" else precision)

    is_cpu = device == "cpu" or (device == "auto" and not _may_have_a_gpu())
    if precision == "bf16" or not (is_cpu or torch().device_type == "cpu"):
        return torch()
    from afield._onnx_engine.engine import OnnxEngine

    return OnnxEngine("fp32" if precision == "fp32" else "int8", torch)


def engine_for(card: Card, device: str, precision: str | None = None) -> Engine:
    """For a saved model: unless told otherwise, as it was fitted, where the hardware can."""
    if precision in (None, "auto") and card.precision == "int8":
        return open_engine(device, "int8", floats=precision or "fp32")
    if precision == "auto" or (precision is None and card.precision == "bf16"):
        return open_engine(device).for_training()
    return open_engine(device, precision or "fp32", floats="fp32")


def warn_unless_int8(asked: str | None, encoder: Encoder) -> None:
    if asked == "int8" and not encoder.engine.is_int8:
        log.warning(
            "Only the default backbones have an int8 form, frozen and on a CPU. This model"
            f" computes in {encoder.engine.precision}."
        )


def _may_have_a_gpu() -> bool:
    """Asking torch would take seconds."""
    has_driver = any(map(os.path.exists, _GPU_FILES)) or bool(shutil.which("nvidia-smi"))
    return has_driver or (platform.system(), platform.machine()) == ("Darwin", "arm64")
