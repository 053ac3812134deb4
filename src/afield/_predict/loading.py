"""Opening a saved model of either task."""

import os
from pathlib import Path

from afield._model.card import load_card
from afield._predict.classifier import Classifier
from afield._predict.matcher import Matcher
from afield._predict.model import Model


def load(
    run: str | os.PathLike[str], *, device: str = "auto", precision: str | None = None
) -> Model:
    """Open the model in a folder that holds model.json and model.safetensors. Needs no network."""
    card = load_card(Path(run))
    return (Matcher if card.task == "reid" else Classifier)(Path(run), card, device, precision)
