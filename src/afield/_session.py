"""One process's work on a run: building its parts, training them, and finishing."""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

import torch

from afield._config import Config
from afield._data.dataset import Dataset
from afield._data.store import PixelStore, Store
from afield._engine import run_folder
from afield._engine.averaging import make_average
from afield._engine.checkpoint import Checkpoint
from afield._engine.conclude import conclude, draw_methods
from afield._engine.feature_cache import FeatureStore
from afield._engine.feed import Feed
from afield._engine.finish import finish
from afield._engine.finish_reid import finish_reid
from afield._engine.loop import fit
from afield._engine.objective import Objective
from afield._engine.optimizer import Optimizer
from afield._engine.randomness import own_generators, seed_torch
from afield._engine.ranks import Ranks, joining
from afield._engine.scorer import Scorer, label_indices, random_rows
from afield._errors import RunError
from afield._methods.base import Setting
from afield._methods.table import needs_of
from afield._model.architecture import Architecture
from afield._model.backbones import load_backbone
from afield._model.hardware import Hardware, choose_hardware
from afield._model.network import Network
from afield._model.sites import find_sites
from afield._model.winograd import use_winograd

_THUMBNAIL = (32, 32)
_WATCHED = 256  # the validation images whose loss guides averaging


@contextlib.contextmanager
def environment(config: Config) -> Iterator[tuple[Hardware, Ranks]]:
    hardware = choose_hardware(config.train.device, config.train.precision)
    with joining(hardware.device) as ranks, own_generators(hardware.device), torch.enable_grad():
        try:
            yield hardware, ranks
        except torch.OutOfMemoryError:
            size = config.train.batch_size
            raise RunError(
                f"The device ran out of memory with batches of {size}. Train again with "
                f"--batch-size {max(size // 2, 2)} or a smaller --image-size."
            ) from None


class Session:
    def __init__(self, config: Config, hardware: Hardware, ranks: Ranks) -> None:
        self._hardware, self._ranks, self._needs = hardware, ranks, needs_of(config.methods)
        seed_torch(hardware.device, config.train.seed, "backbone")
        self._backbone = load_backbone(config.model)
        size = self._backbone.preprocessing.size
        self.config = config.changed("model", image_size=size).changed(
            "train", precision=hardware.precision, devices=ranks.count
        )
        self._sites = find_sites(self._backbone) if self._needs.restyles else []
        with torch.no_grad():
            self._width = self._backbone.dry_pass().shape[1]

        self._thumbnails: Store | None = None
        self._store: Store = PixelStore(size, config.data.memory_gb)
        if config.model.freeze:
            self._store = FeatureStore(self._backbone.requires_grad_(False), hardware, ranks)
            self._thumbnails = (
                PixelStore(_THUMBNAIL, config.data.memory_gb) if self._needs.pixels else None
            )

    def admit(self, files: Mapping[str, str]) -> dict[str, str]:
        return self._store.admit(files) | (
            self._thumbnails.admit(files) if self._thumbnails else {}
        )

    def objective(self, dataset: Dataset) -> Objective:
        config, classes = self.config, len(dataset.classes)
        seed_torch(self._hardware.device, config.train.seed, "network")
        architecture = Architecture(
            backbone=self._backbone.spec,
            width=self._width,
            last_stride=config.model.last_stride,
            normalize=config.model.normalize,
            unknown_parts=config.model.unknown_parts if self._needs.unknown_output else 1,
            neck=config.model.neck,
            head=config.model.head,
            outputs=classes + self._needs.unknown_output,
        )
        network = Network(self._backbone, architecture)
        use_winograd(network)
        setting = Setting(
            width=network.width,
            classes=classes,
            domains=len(dataset.domains),
            has_target=bool(dataset.target),
            image_size=self._backbone.preprocessing.size,
            site_channels=tuple(site.channels for site in self._sites),
        )
        objective = Objective(
            network,
            {
                name: method(config.method_settings[name], setting)
                for name, method in config.methods.items()
            },
            needs=self._needs,
            sites=self._sites,
            hardware=self._hardware,
            frozen=config.model.freeze,
            label_smoothing=config.train.label_smoothing,
        )
        return self._hardware.place(objective)

    def feed(self, dataset: Dataset) -> Feed:
        return Feed(
            dataset,
            self._store,
            self._thumbnails,
            needs=self._needs,
            train=self.config.train,
            augment=self.config.augment,
            device=self._hardware.device,
            ranks=self._ranks,
        )

    def complete(self, folder: Path, dataset: Dataset, objective: Objective) -> None:
        """Train to the last step, then save and score the model."""
        config, feed, ranks = self.config, self.feed(dataset), self._ranks
        scorer = self._train(folder, dataset, objective, feed)
        ranks.on_first(lambda: draw_methods(folder, objective.eval(), feed, config.train.steps))
        if config.train.task == "reid":
            finish_reid(folder, scorer, dataset, config.train)
        else:
            finish(folder, scorer, dataset, config.train, config.open_set)
        ranks.on_first((folder / run_folder.CHECKPOINT).unlink)

    def trial(self, dataset: Dataset) -> torch.Tensor:
        """Train and keep nothing but whether each test image comes out right."""
        with tempfile.TemporaryDirectory() as scratch:
            scorer = self._train(
                Path(scratch), dataset, self.objective(dataset), self.feed(dataset)
            )
        return scorer.logits(dataset.test).argmax(1) == label_indices(dataset.test, dataset.classes)

    def _train(self, folder: Path, dataset: Dataset, objective: Objective, feed: Feed) -> Scorer:
        config, ranks = self.config, self._ranks
        frozen, device = config.model.freeze, self._hardware.device
        scorer = Scorer(objective.network, self._store, self._hardware, ranks)
        watched = [dataset.validation[row] for row in random_rows(dataset.validation, _WATCHED)]
        average = make_average(
            objective.network, config.train, lambda: scorer.loss(watched, dataset.classes)
        )
        optimizer = Optimizer(objective, self._backbone, config.optimizer, config.train.steps)
        checkpoint = Checkpoint(
            folder / run_folder.CHECKPOINT, objective, optimizer, average, frozen
        )
        fit(
            objective,
            feed,
            optimizer,
            average,
            checkpoint,
            history_file=folder / run_folder.HISTORY,
            config=config.train,
            device=device,
            ranks=ranks,
        )
        seed_torch(device, config.train.seed, "conclusion", ranks.rank)
        conclude(objective, feed, average, config.train, frozen, ranks)
        return scorer
