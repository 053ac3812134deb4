"""After the last step of re-identification: saving the model, and scoring its matches."""

from pathlib import Path
from typing import Any

import torch

from afield._data.dataset import Dataset
from afield._engine import run_folder
from afield._engine.outputs import write_matches
from afield._engine.scorer import Scorer, random_rows
from afield._engine.settings import TrainConfig
from afield._files import write_json
from afield._model.card import Card, save_model
from afield._tasks.reid import best_matches, score_matches

_SHOWN_QUERIES, _SHOWN_MATCHES = 16, 7


@torch.no_grad()
def finish_reid(folder: Path, scorer: Scorer, dataset: Dataset, train: TrainConfig) -> None:
    network, ranks = scorer.network, scorer.ranks
    card = Card(
        task="reid",
        classes=dataset.classes,
        architecture=network.architecture,
        preprocessing=network.backbone.preprocessing,
        precision=scorer.hardware.precision,
    )
    ranks.on_first(lambda: save_model(folder, network, card))

    metrics: dict[str, Any] = {"format": run_folder.METRICS_FORMAT, "method": train.method}
    metrics |= {"task": "reid", "scored_on": None}
    queries, gallery, shown = dataset.test, dataset.gallery, {}
    if queries and gallery:
        asked = scorer.embeddings(queries)
        known = asked if gallery == queries else scorer.embeddings(gallery)
        scores = score_matches(queries, asked, gallery, known)
        metrics |= {"scored_on": "test", **scores, "test": scores}
        shown = {
            row: best_matches(queries[row], asked[row], gallery, known, _SHOWN_MATCHES)
            for row in random_rows(queries, _SHOWN_QUERIES)
        }
    metrics |= {"skipped": dataset.skipped, "notes": dataset.notes}
    ranks.on_first(lambda: write_matches(folder / run_folder.OUTPUTS, shown))
    # Last, since it marks the run as finished.
    ranks.on_first(lambda: write_json(folder / run_folder.METRICS, metrics))
