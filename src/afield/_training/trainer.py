"""The path through the loop: from a backbone to an encoder, a neck and a head."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from afield._arrays import Array
from afield._config.config import Config
from afield._config.methods import needs_of
from afield._encoders.base import BATCH, Encoder
from afield._encoders.extractor import Picture
from afield._encoders.features import Features
from afield._encoders.pool import EncoderPool
from afield._images.decode import Unreadable
from afield._images.parallel import chunks
from afield._linear import Linear
from afield._store import run_folder
from afield._store.architecture import Architecture
from afield._store.dataset import Dataset, Item, sample_of
from afield._store.model import Neck, split_layers
from afield._torch_engine.embedder import embed
from afield._torch_engine.engine import TorchEncoder, TorchEngine
from afield._torch_engine.last_blocks import train_only_last
from afield._torch_engine.network import Network
from afield._torch_engine.randomness import seed_torch
from afield._torch_engine.ranks import TorchRanks
from afield._torch_engine.sites import find_stem_and_sites
from afield._torch_engine.tensors import as_arrays
from afield._torch_engine.winograd import use_winograd
from afield._training.after_training import after_training, draw_methods
from afield._training.averaging import make_average
from afield._training.checkpoint import Checkpoint
from afield._training.cosine import use_cosines
from afield._training.feed import Feed
from afield._training.loop import fit
from afield._training.methods.base import Setting
from afield._training.objective import Objective
from afield._training.optimizer import Optimizer
from afield._training.pixel_store import PixelStore, Store

_THUMBNAIL = (32, 32)
_WATCHED = 256  # the validation images whose loss guides averaging


class Trained(NamedTuple):
    features: Features
    neck: Neck
    head: Linear


class Trainer:
    def __init__(self, config: Config, pool: EncoderPool) -> None:
        engine, model = pool.engine.for_training(), config.model
        assert isinstance(engine, TorchEngine)
        ranks = TorchRanks(pool.ranks.rank, pool.ranks.count)
        self._config, self._hardware, self._ranks = config, engine.hardware, ranks
        self._needs, memory = needs_of(config.loop_methods), config.data.memory_gb
        self._store: Store
        self.encoder: Encoder
        if model.freeze:
            self.encoder, backbone = (
                pool.encoder(model),
                engine.pretrained(model, pool.seed).backbone,
            )
            self._features = pool.features(model)
            self._store = _FrozenStore(self._features)
        else:
            blocks = model.last_blocks
            stored = engine.activations(model, pool.seed, blocks, memory) if blocks else None
            backbone = engine.backbone_to_train(model, pool.seed)
            self.encoder = encoder = TorchEncoder(engine, backbone)
            self._store = stored or PixelStore(self.encoder.preprocessing, memory)
            self._features = _TrainedFeatures(encoder, ranks, self._store)
        self._backbone, self._stem, self._sites = backbone, None, []
        if model.last_blocks:
            self._sites = train_only_last(backbone, model.last_blocks)
        elif self._needs.restyles:
            self._stem, self._sites = find_stem_and_sites(backbone)
        self._thumbnails = None  # for methods that look at images which the backbone never gets
        if (model.freeze or model.last_blocks) and self._needs.pixels:
            self._thumbnails = PixelStore(model.decoding(_THUMBNAIL), memory)

    def preload(self, files: Mapping[str, str]) -> dict[str, str]:
        unreadable = self._store.preload(files)
        return unreadable | (self._thumbnails.preload(files) if self._thumbnails else {})

    def build(self, dataset: Dataset, architecture: Architecture) -> None:
        """Builds the methods, which refuse a network that they cannot work on."""
        config = self._config
        seed_torch(self._hardware.device, config.train.seed, "network")
        network = self._hardware.place(Network(self._backbone, architecture))
        if not config.model.freeze:
            use_winograd(network)
        if config.train.cosine_scale:
            use_cosines(network.head[architecture.last_layer], config.train.cosine_scale)
        setting = Setting(
            width=network.width,
            classes=len(dataset.classes),
            domains=len(dataset.domains),
            has_target=bool(dataset.target),
            image_size=self.encoder.preprocessing.size,
            site_channels=tuple(site.channels for site in self._sites),
            has_stem=self._stem is not None,
            has_unlabeled=self._needs.unlabeled,
            is_linear=len(network.head) == 1,
        )
        objective = Objective(
            network,
            {
                name: method(config.method_settings[name], setting)
                for name, method in config.loop_methods.items()
            },
            needs=self._needs,
            sites=self._sites,
            hardware=self._hardware,
            frozen=config.model.freeze,
            loss=partial(config.task.torch_side.loss, config=config.train),
            consistency=config.task.torch_side.consistency,
            triplet_weight=config.train.triplet_weight,
            stem=self._stem,
        )
        self._objective = self._hardware.place(objective)

    def train(self, folder: Path, dataset: Dataset, draw: bool) -> Trained:
        """From the checkpoint in that folder, if there is one."""
        network = self._objective.network
        if self._config.trains:
            self._run_loop(folder, dataset, draw)
        layers = {
            **network.neck.state_dict(prefix="neck."),
            **network.head.state_dict(prefix="head."),
        }
        return Trained(self._features, *split_layers(as_arrays(layers), network.architecture))

    def _run_loop(self, folder: Path, dataset: Dataset, draw: bool) -> None:
        config, objective, frozen = self._config, self._objective, self._config.model.freeze
        device, ranks = self._hardware.device, self._ranks
        feed = Feed(
            dataset,
            config.task.targets(dataset.train, dataset),
            self._store,
            self._thumbnails,
            needs=self._needs,
            train=config.train,
            augment=config.augment,
            device=device,
            ranks=ranks,
        )
        watched = sample_of(dataset.validation, _WATCHED)
        loss = partial(self._loss_on, watched, config.task.targets(watched, dataset))
        average = make_average(objective.network, config.train, loss)
        backbone = objective.network.backbone
        optimizer = Optimizer(objective, backbone, config.optimizer, config.train.steps)
        fit(
            objective,
            feed,
            optimizer,
            average,
            Checkpoint(folder / run_folder.CHECKPOINT, objective, optimizer, average, frozen),
            history_file=folder / run_folder.HISTORY,
            config=config.train,
            device=device,
            ranks=ranks,
        )
        seed_torch(device, config.train.seed, "conclusion", ranks.rank)
        after_training(objective, feed, average, config.train, frozen, ranks)
        if draw:
            ranks.on_first(lambda: draw_methods(folder, objective.eval(), feed, config.train.steps))

    @torch.no_grad()
    def _loss_on(self, items: Sequence[Item], targets: Array) -> float:
        network, device = self._objective.network.eval(), self._hardware.device
        inputs = self._store.fetch(items).to(device)
        if not self._config.model.freeze:
            inputs = embed(network.backbone, self._hardware, inputs)
        logits = network.classify(inputs)[1]
        network.train()
        loss = self._objective.task_loss(logits, torch.from_numpy(targets).to(device), "mean")
        return self._ranks.gather(float(loss))[0]


class _FrozenStore:
    reads_disk = False

    def __init__(self, features: Features) -> None:
        self._features = features

    def preload(self, files: Mapping[str, str]) -> dict[str, str]:
        return self._features.preload(files)

    def fetch(self, items: Sequence[Item]) -> Tensor:
        return torch.from_numpy(self._features.of(items))


class _TrainedFeatures(Features):
    """From what the loop already holds of each image. No other run would share them."""

    are_preloaded = False
    encoder: TorchEncoder

    def __init__(self, encoder: TorchEncoder, ranks: TorchRanks, store: Store) -> None:
        super().__init__(encoder, ranks, cache=None)
        self._store = store

    def _computed(self, pictures: Sequence[Picture]) -> Iterator[Array | Unreadable]:
        if any(picture.augmentation is not None for picture in pictures):
            yield from super()._computed(pictures)
            return
        backbone, hardware = self.encoder.backbone.eval(), self.encoder.engine.hardware
        for chunk in chunks(pictures, 4 * BATCH):
            items = [Item(str(own.source), str(own.digest), None, "") for own in chunk]
            yield from (
                embed(backbone, hardware, self._store.fetch(items), steady=True).cpu().numpy()
            )
