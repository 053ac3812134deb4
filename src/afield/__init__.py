"""From image folders to a model that still works somewhere else.

The public interface is the names below and those in `afield.nn` and `afield.rl`.
All else is private.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from afield._adapt.api import adapt
    from afield._api import Run, resume, train
    from afield._bench.api import bench
    from afield._errors import RunError, UserError
    from afield._export.api import export
    from afield._loading import load
    from afield._methods.base import Method, Needs
    from afield._methods.step import Step
    from afield._predict.model import Model
    from afield._predict.prediction import Prediction
    from afield._report.page import report
    from afield._watch.api import watch

__version__ = "0.1.0"
__all__ = [
    "Method",
    "Model",
    "Needs",
    "Prediction",
    "Run",
    "RunError",
    "Step",
    "UserError",
    "adapt",
    "bench",
    "export",
    "load",
    "report",
    "resume",
    "train",
    "watch",
]

# Imported on first use, so that `afield --help` does not wait for torch.
_HOMES = {
    **dict.fromkeys(("Run", "resume", "train"), "_api"),
    "adapt": "_adapt.api",
    "watch": "_watch.api",
    "bench": "_bench.api",
    **dict.fromkeys(("RunError", "UserError"), "_errors"),
    **dict.fromkeys(("Method", "Needs"), "_methods.base"),
    "Step": "_methods.step",
    "export": "_export.api",
    "report": "_report.page",
    "Model": "_predict.model",
    "Prediction": "_predict.prediction",
    "load": "_loading",
}


def __getattr__(name: str) -> object:
    if name in ("nn", "rl"):
        return importlib.import_module(f"afield.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'afield' has no attribute '{name}'")
    return getattr(importlib.import_module(f"afield.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "nn", "__version__"]
