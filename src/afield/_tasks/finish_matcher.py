"""After the last step of re-identification: saving the model, and scoring its matches."""

from typing import Any

import torch

from afield._engine import run_folder
from afield._engine.outputs import write_matches
from afield._engine.scorer import sample_rows
from afield._judgement.matching import best_matches, score_matches
from afield._model.card import Card, save_model
from afield._tasks.base import Fitted

_SHOWN_QUERIES, _SHOWN_MATCHES = 16, 7


@torch.no_grad()
def finish_matcher(run: Fitted) -> dict[str, Any]:
    folder, scorer, dataset = run[:3]
    network, ranks = scorer.network, scorer.ranks
    card = Card(
        task="reid",
        classes=dataset.classes,
        architecture=network.architecture,
        preprocessing=network.backbone.preprocessing,
        precision=scorer.hardware.precision,
    )
    ranks.on_first(lambda: save_model(folder, network, card))

    metrics: dict[str, Any] = {"task": "reid", "scored_on": None}
    queries, gallery, shown = dataset.test, dataset.gallery, {}
    if queries and gallery:
        asked = scorer.embeddings(queries)
        known = asked if gallery == queries else scorer.embeddings(gallery)
        scores = score_matches(queries, asked, gallery, known)
        metrics |= {"scored_on": "test", **scores, "test": scores}
        shown = {
            row: best_matches(queries[row], asked[row], gallery, known, _SHOWN_MATCHES)
            for row in sample_rows(queries, _SHOWN_QUERIES)
        }
    ranks.on_first(lambda: write_matches(folder / run_folder.OUTPUTS, shown))
    return metrics
