"""Calibrating, saving and scoring a classifier whose weights are final."""

import csv
import io
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from afield._data.dataset import Dataset, Item
from afield._engine import run_folder
from afield._engine.feature_store import FeatureStore
from afield._engine.outputs import ROLES, Outputs, write_outputs
from afield._engine.scorer import Scorer, label_indices, sample_by_class, sample_rows
from afield._files import write_atomically
from afield._judgement.calibrate import fit_temperature, fit_threshold
from afield._judgement.estimate import Sample, estimate_accuracy
from afield._judgement.scores import OpenSetConfig, score
from afield._model.card import Card, UnknownRule, save_model
from afield._model.statistics import ClassStatistics, class_statistics
from afield._tasks.base import Fitted
from afield._tasks.explain import explain

_SAMPLE_ROWS, _ROWS_TO_LABEL = 2000, 100


@torch.no_grad()
def finish_classifier(run: Fitted) -> dict[str, Any]:
    folder, scorer, dataset, open_set = run[:4]
    scorer.network.eval()
    items: dict[str, list[Item]] = {role: getattr(dataset, role) for role in ROLES}
    rows = {role: sample_rows(items[role], _SAMPLE_ROWS) for role in ROLES}
    logits, held_features = scorer.outputs(dataset.validation, rows["validation"], scorer.logits_of)
    card = _card(scorer, dataset, logits, open_set)
    seen = [dataset.train[row] for row in sample_by_class(dataset.train, _SAMPLE_ROWS)]
    seen_features = scorer.features(seen)
    statistics = _statistics(scorer, dataset, seen, seen_features)
    scorer.ranks.on_first(lambda: save_model(folder, scorer.network, card, statistics))

    kept = torch.tensor(rows["validation"]).long()
    outputs = {"validation": Outputs(*card.decide(logits), kept, held_features)}
    outputs |= {role: _outputs(scorer, card, items[role], rows[role]) for role in ROLES[1:]}
    metrics: dict[str, Any] = {}
    if dataset.target:
        held = [dataset.validation[row] for row in rows["validation"]]
        metrics["estimate"] = estimate_accuracy(
            card,
            _sample(dataset, seen, torch.empty(0), seen_features),
            _sample(dataset, held, logits[kept], held_features),
            scorer.logits_of(outputs["target"].features),
            outputs["target"].features,
        )
        wanted = [dataset.target[row] for row in rows["target"][:_ROWS_TO_LABEL]]
        scorer.ranks.on_first(lambda: _ask_for_labels(folder / run_folder.TO_LABEL, wanted))

    # The model and the estimate are settled before any target or test label is looked at.
    scores = {}
    for role in ROLES:
        truths, domains = [i.label for i in items[role]], [i.domain for i in items[role]]
        if any(truth is not None for truth in truths):
            scores[role] = score(card, truths, outputs[role].predicted.tolist(), domains)
    headline = next(reversed(scores), None)
    scorer.ranks.on_first(lambda: write_outputs(folder / run_folder.OUTPUTS, outputs))
    explain(folder, scorer, dataset, card, outputs)
    return metrics | {"scored_on": headline, **(scores[headline] if headline else {}), **scores}


def _statistics(
    scorer: Scorer, dataset: Dataset, seen: list[Item], features: Tensor
) -> ClassStatistics:
    """Of every distinct training image, unless that would take another pass of the backbone."""
    if isinstance(scorer.store, FeatureStore):
        seen = [dataset.train[row] for row in sample_rows(dataset.train, len(dataset.train))]
        rows = scorer.last_inputs(seen)
    else:
        rows = scorer.network.last_inputs(features.to(scorer.hardware.device)).cpu()
    return class_statistics(rows, label_indices(seen, dataset.classes), len(dataset.classes))


def _outputs(scorer: Scorer, card: Card, items: list[Item], rows: list[int]) -> Outputs:
    """Batch by batch, since the logits of many images and classes would not fit in memory."""

    def decide(embedded: Tensor) -> Tensor:
        index, confidence = card.decide(scorer.logits_of(embedded))
        return torch.stack([index.float(), confidence], 1)

    answers, features = scorer.outputs(items, rows, decide)
    return Outputs(answers[:, 0].long(), answers[:, 1], torch.tensor(rows).long(), features)


def _card(scorer: Scorer, dataset: Dataset, logits: Tensor, open_set: OpenSetConfig) -> Card:
    classes, network = dataset.classes, scorer.network
    temperature = fit_temperature(logits, label_indices(dataset.validation, classes))
    rule = UnknownRule()
    if network.architecture.outputs > len(classes):
        rule = UnknownRule(kind="output")
    elif open_set.enabled:
        threshold = fit_threshold(logits, temperature, open_set.reject)
        rule = UnknownRule(kind="threshold", threshold=threshold)
    return Card(
        classes=classes,
        architecture=network.architecture,
        preprocessing=network.backbone.preprocessing,
        unknown=rule,
        temperature=temperature,
        precision=scorer.hardware.precision,
    )


def _sample(dataset: Dataset, items: list[Item], logits: Tensor, features: Tensor) -> Sample:
    return Sample(logits, features, label_indices(items, dataset.classes))


def _ask_for_labels(path: Path, items: list[Item]) -> None:
    if not path.exists():  # someone may have begun to fill it in
        table = io.StringIO()
        csv.writer(table).writerows([("path", "label"), *((item.path, "") for item in items)])
        write_atomically(path, table.getvalue())
