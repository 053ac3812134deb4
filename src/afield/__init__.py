"""From image folders to a model that still works somewhere else.

The public interface is the names below and those in `afield.heads`, `afield.nn` and `afield.rl`.
All else is private.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from afield._bench.api import bench
    from afield._errors import RunError, UserError
    from afield._needs import Needs
    from afield._pipeline.adapt import adapt
    from afield._pipeline.compare import compare
    from afield._pipeline.export import export
    from afield._pipeline.predict import load
    from afield._pipeline.report import report
    from afield._pipeline.run import Run
    from afield._pipeline.train import resume, train
    from afield._pipeline.watch import watch
    from afield._predict.model import Model
    from afield._predict.prediction import Prediction
    from afield._training.methods.base import Method
    from afield._training.methods.step import Step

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
    "compare",
    "export",
    "load",
    "report",
    "resume",
    "train",
    "watch",
]

# Imported on first use, so that `afield --help` does not wait for torch.
_HOMES = {
    **dict.fromkeys(("resume", "train"), "_pipeline.train"),
    **{name: f"_pipeline.{name}" for name in ("adapt", "compare", "export", "report", "watch")},
    **dict.fromkeys(("RunError", "UserError"), "_errors"),
    "bench": "_bench.api",
    "load": "_pipeline.predict",
    "Method": "_training.methods.base",
    "Model": "_predict.model",
    "Needs": "_needs",
    "Prediction": "_predict.prediction",
    "Run": "_pipeline.run",
    "Step": "_training.methods.step",
}


def __getattr__(name: str) -> object:
    if name in ("heads", "nn", "rl"):
        return importlib.import_module(f"afield.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'afield' has no attribute '{name}'")
    return getattr(importlib.import_module(f"afield.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "heads", "nn", "__version__"]
