"""Opening a saved model of any task."""

import os
from pathlib import Path

from afield._model.card import load_card
from afield._predict.model import Model
from afield._tasks.table import TASKS


def load(
    run: str | os.PathLike[str], *, device: str = "auto", precision: str | None = None
) -> Model:
    """Open a saved model. This needs no network.

    Args:
        run: A `Run`, or any folder that holds model.json and model.safetensors.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps". "auto" takes a GPU if there is one.
        precision: "fp32", "bf16", or "auto" for bf16 where the hardware has it. By default the
            model computes as it was trained, where the hardware can.

    Returns:
        The `Model`, ready to predict.

    Example:
        >>> afield.load("runs/lima", device="cpu").classes
        ['cat', 'dog']
    """
    card = load_card(Path(run))
    return TASKS[card.task].model(Path(run), card, device, precision)
