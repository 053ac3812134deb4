"""After the last step: calibrating, saving and scoring the model."""

import csv
import io
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from afield._data.dataset import Dataset, Item
from afield._engine import run_folder
from afield._engine.outputs import ROLES, Outputs, write_outputs
from afield._engine.scorer import Scorer, label_indices, random_rows
from afield._engine.settings import TrainConfig
from afield._files import write_atomically, write_json
from afield._model.card import Card, UnknownRule, save_model
from afield._tasks.calibrate import fit_temperature, fit_threshold
from afield._tasks.classify import OpenSetConfig, score
from afield._tasks.estimate import Sample, estimate_accuracy

_SAMPLE_ROWS, _ROWS_TO_LABEL = 2000, 100


@torch.no_grad()
def finish(
    folder: Path, scorer: Scorer, dataset: Dataset, train: TrainConfig, open_set: OpenSetConfig
) -> None:
    items: dict[str, list[Item]] = {role: getattr(dataset, role) for role in ROLES}
    rows = {role: random_rows(items[role], _SAMPLE_ROWS) for role in ROLES}
    logits, features = {}, {}
    for role in ROLES:
        logits[role], features[role] = scorer.outputs(items[role], rows[role])
    card = _card(scorer, dataset, logits["validation"], open_set)
    scorer.ranks.on_first(lambda: save_model(folder, scorer.network, card))

    metrics: dict[str, Any] = {"format": run_folder.METRICS_FORMAT, "method": train.method}
    if dataset.target:
        seen = [dataset.train[row] for row in random_rows(dataset.train, _SAMPLE_ROWS)]
        held = [dataset.validation[row] for row in rows["validation"]]
        metrics["estimate"] = estimate_accuracy(
            card,
            _sample(dataset, seen, *scorer.outputs(seen, list(range(len(seen))))),
            _sample(
                dataset, held, logits["validation"][rows["validation"]], features["validation"]
            ),
            logits["target"][rows["target"]],
            features["target"],
        )
        wanted = [dataset.target[row] for row in rows["target"][:_ROWS_TO_LABEL]]
        scorer.ranks.on_first(lambda: _ask_for_labels(folder / run_folder.TO_LABEL, wanted))

    # The model and the estimate are settled before any target or test label is looked at.
    outputs = {
        role: Outputs(*card.decide(logits[role]), torch.tensor(rows[role]).long(), features[role])
        for role in ROLES
    }
    scores = {}
    for role in ROLES:
        truths, domains = [i.label for i in items[role]], [i.domain for i in items[role]]
        if any(truth is not None for truth in truths):
            scores[role] = score(card, truths, outputs[role].predicted.tolist(), domains)
    headline = next(reversed(scores), None)
    metrics |= {"scored_on": headline, **(scores[headline] if headline else {}), **scores}
    metrics |= {"skipped": dataset.skipped, "notes": dataset.notes}
    scorer.ranks.on_first(lambda: write_outputs(folder / run_folder.OUTPUTS, outputs))
    # Last, since it marks the run as finished.
    scorer.ranks.on_first(lambda: write_json(folder / run_folder.METRICS, metrics))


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
