"""Opening a saved model of any task, from a run's folder or an ONNX file."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from afield._console import log
from afield._errors import RunError, UserError
from afield._files import damaged
from afield._pipeline.engines import engine_for, warn_unless_int8
from afield._pipeline.hub import model_folder
from afield._predict.exported import REVIEW, OnnxPredictor, is_exported
from afield._predict.model import Model, Scoring
from afield._predict.predictor import RunPredictor
from afield._ranks import Ranks
from afield._store import run_folder
from afield._store.card import load_card
from afield._store.model import load_model
from afield._tasks.table import TASKS, task_named


def load(
    run: str | os.PathLike[str], *, device: str = "auto", precision: str | None = None
) -> Model:
    """Open a saved model. Only one on the Hub needs the network.

    Args:
        run: A `Run`, any folder that holds model.json and model.safetensors, an .onnx file that
            `export` wrote, or "hf://OWNER/NAME" for those two files on the Hugging Face Hub. An
            .onnx file predicts and is scored, on the CPU.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps". "auto" takes a GPU if there is one.
        precision: "fp32", "bf16", "int8" or "auto". By default the model computes as it was
            fitted, where the hardware can. "auto" lets one in floats take bf16.

    Returns:
        The `Model`, ready to predict.

    Example:
        >>> afield.load("runs/lima", device="cpu").classes
        ['cat', 'dog']
    """
    if is_exported(path := model_folder(run)):
        return _load_exported(path, device, precision)
    (task := task_named((card := load_card(path)).task)).check_card(path, card)
    kind = task.model
    engine, (model, backbone) = engine_for(card, device, precision), load_model(path, card)
    warn_unless_int8(precision, encoder := engine.saved(path, card, backbone))
    return kind(RunPredictor(path, model, encoder, kind._outputs))


def _load_exported(path: Path, device: str, precision: str | None) -> Model:
    predictor = OnnxPredictor(path)
    if device not in ("auto", "cpu") or precision not in (None, "auto", predictor.precision):
        raise UserError(
            f"{path} runs on the CPU in {predictor.precision}, as it was exported. Leave out"
            " --device and --precision, or name the run's folder."
        )
    for task in TASKS.values():
        if {*predictor.names, REVIEW} == {*task.model._names, REVIEW}:
            return task.model(predictor)
    raise damaged(path, "its outputs are those of no task")


@contextlib.contextmanager
def ranks_of(model: Model) -> Iterator[Ranks]:
    """The processes that torchrun started to predict together."""
    if isinstance(predictor := model._predictor, RunPredictor):
        with predictor.encoder.engine.running() as ranks:
            yield ranks
    elif os.environ.get("WORLD_SIZE", "1") != "1":
        raise UserError("torchrun needs the run's folder, not an .onnx file.")
    else:
        yield Ranks()


def evaluate_and_record(run: Path, model: Model, path: str, asked: Scoring) -> dict[str, Any]:
    """As the command does. If the labels change the run's verdict, its report follows."""

    def saved() -> bytes | None:
        return file.read_bytes() if (file := run / run_folder.METRICS).is_file() else None

    before, scores = saved(), model._at(asked.site)._evaluate(path, asked)
    if saved() != before and (run / run_folder.REPORT).is_file():
        from afield._pipeline.report import report

        try:
            report(run)
        except (UserError, RunError) as error:
            log.warning(f"The run's report is not brought up to date. {error}")
    return scores
