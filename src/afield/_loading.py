"""Opening a saved model of any task."""

import os
from pathlib import Path

from afield._model.card import load_card
from afield._predict.model import Model
from afield._tasks.table import TASKS


def load(
    run: str | os.PathLike[str], *, device: str = "auto", precision: str | None = None
) -> Model:
    """Open the model in a folder that holds model.json and model.safetensors. Needs no network."""
    card = load_card(Path(run))
    return TASKS[card.task].model(Path(run), card, device, precision)
