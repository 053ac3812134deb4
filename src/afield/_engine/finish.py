"""After the last step: calibrating, saving and scoring the model."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from afield._console import progress
from afield._data.dataset import Dataset, Item
from afield._data.parallel import chunks
from afield._data.store import Store
from afield._engine import run_folder
from afield._engine.feed import Feed
from afield._engine.objective import Objective
from afield._engine.ranks import Ranks
from afield._engine.settings import TrainConfig
from afield._files import write_atomically, write_json
from afield._methods.base import Method
from afield._methods.step import Step
from afield._model.card import Card, UnknownRule, save_model
from afield._model.hardware import Hardware
from afield._model.inference import BATCH, Embedder
from afield._tasks.calibrate import fit_temperature, fit_threshold
from afield._tasks.classify import OpenSetConfig, Scores, score

METRICS_FORMAT = 1


@dataclass
class Finisher:
    objective: Objective
    dataset: Dataset
    store: Store
    hardware: Hardware
    ranks: Ranks

    @torch.no_grad()
    def finish(self, folder: Path, feed: Feed, train: TrainConfig, open_set: OpenSetConfig) -> None:
        dataset, network = self.dataset, self.objective.network
        self._embed = Embedder(network.backbone, self.hardware)
        validation = self._logits(dataset.validation, "validation")
        card = self._card(validation, open_set)
        self.ranks.on_first(lambda: save_model(folder, network, card))

        # The model is on disk before any target or test label is looked at.
        scores = (
            {"validation": _score(card, dataset.validation, validation)}
            if dataset.validation
            else {}
        )
        for role, items in (("target", dataset.target), ("test", dataset.test)):
            if labelled := [item for item in items if item.label is not None]:
                scores[role] = _score(card, labelled, self._logits(labelled, role))
        headline = next(reversed(scores), None)
        metrics: dict[str, Any] = {
            "format": METRICS_FORMAT,
            "method": train.method,
            "scored_on": headline,
            **(scores[headline] if headline else {}),
            **scores,
            "skipped": dataset.skipped,
            "notes": dataset.notes,
        }
        self.ranks.on_first(lambda: self._draw(folder, feed, train.steps))
        # Last, since it marks the run as finished.
        self.ranks.on_first(lambda: write_json(folder / run_folder.METRICS, metrics))

    def _logits(self, items: Sequence[Item], role: str) -> Tensor:
        network = self.objective.network

        def logits_of(part: Sequence[Item]) -> Tensor:
            rows = [torch.empty(0, network.architecture.outputs)]
            with progress(f"Scoring {role} images", len(part)) as advance:
                for chunk in chunks(part, 4 * BATCH):
                    stored = self.store.fetch(chunk)
                    embedded = self._embed(stored) if stored.dtype == torch.uint8 else stored
                    rows.append(network.classify(embedded.to(self.hardware.device))[1].cpu())
                    advance(len(chunk))
            return torch.cat(rows)

        return self.ranks.shared_out(logits_of, items, BATCH)

    def _card(self, logits: Tensor, open_set: OpenSetConfig) -> Card:
        classes, network = self.dataset.classes, self.objective.network
        index_of = {name: index for index, name in enumerate(classes)}
        labels = torch.tensor(
            [index_of[str(item.label)] for item in self.dataset.validation], dtype=torch.long
        )
        temperature = fit_temperature(logits, labels)
        rule = UnknownRule()
        if network.architecture.outputs > len(classes):
            rule = UnknownRule(kind="output")
        elif open_set.enabled:
            rule = UnknownRule(
                kind="threshold", threshold=fit_threshold(logits, temperature, open_set.reject)
            )
        return Card(
            classes=classes,
            architecture=network.architecture,
            preprocessing=network.backbone.preprocessing,
            unknown=rule,
            temperature=temperature,
            precision=self.hardware.precision,
        )

    def _draw(self, folder: Path, feed: Feed, steps: int) -> None:
        for name, method in self.objective.methods.items():
            if type(method).draw is not Method.draw:
                from matplotlib.figure import Figure

                figure, picture = Figure((8, 5.5), layout="constrained"), io.BytesIO()
                method.draw(
                    figure, Step(steps, steps, *feed.batch(0, augmented=False), self.objective)
                )
                figure.savefig(picture, format="png", dpi=110)
                write_atomically(run_folder.picture_file(folder, name), picture.getvalue())


def _score(card: Card, items: Sequence[Item], logits: Tensor) -> Scores:
    predicted = card.decide(logits)[0].tolist()
    return score(card, [item.label for item in items], predicted, [item.domain for item in items])
