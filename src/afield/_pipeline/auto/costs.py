"""Spending a --budget: how long a candidate would take on this hardware, roughly."""

from afield._config.config import Config
from afield._encoders.base import Encoder, Engine
from afield._encoders.extractor import Picture
from afield._encoders.pool import EncoderPool
from afield._pipeline.auto.candidates import Candidate
from afield._pipeline.source_rows import wanted_augmentations
from afield._store.dataset import Dataset

_SECONDS_A_STEP, _SECONDS_A_FILE = 0.004, 0.001
_SECONDS_A_CPU_PASS = 5e-5  # of one image, beside its arithmetic; it matters for small networks
# Of the image-text backbone, so that a plan can weigh it without fetching it.
TEXT_BACKBONE_BYTES, _TEXT_BACKBONE_OPERATIONS, _TEXT_BACKBONE_SECONDS = 1.5e9, 3.5e10, 20
_OPERATIONS_A_NAME, _BYTES_A_SECOND = 1.1e10, 1e7


class Budget:
    def __init__(self, seconds: float, config: Config, dataset: Dataset, pool: EncoderPool) -> None:
        self.whole = self.left = seconds
        self._dataset, self._pool, ranks = dataset, pool, pool.ranks
        self._rates: dict[Engine, float] = {}
        self._on_cpu = pool.engine.device_type == "cpu"
        # Processes that are yet to be started will share the same cores.
        self._batches = max(ranks.count, config.train.devices if self._on_cpu else 1)
        self._pictures = [*{i.digest: Picture(i.path, i.digest) for i in dataset.items()}.values()]
        self._operations: dict[Encoder, float] = {}

    def run_seconds(self, candidate: Candidate, config: Config) -> float:
        fitting = self.fit_seconds(candidate, config, config.train.steps)
        return (
            self._once(config) / self._rate(config)
            + fitting
            + len(self._pictures) * _SECONDS_A_FILE
        )

    def fit_seconds(self, candidate: Candidate, config: Config, steps: int) -> float:
        training = steps * self.step_seconds(candidate, config) if config.trains else 0
        return training + candidate.fit_seconds

    def step_seconds(self, candidate: Candidate, config: Config) -> float:
        passes = 0 if config.model.freeze else config.train.batch_size * candidate.passes
        beside = passes * self._on_cpu * _SECONDS_A_CPU_PASS + _SECONDS_A_STEP
        return self.pass_seconds(config, passes * self._batches) + beside

    def pass_seconds(self, config: Config, images: float) -> float:
        """Through the part of the backbone that is not stored."""
        encoder, share = self._pool.encoder(config.model), 1.0
        if blocks := config.model.last_blocks:
            share = min(blocks / max(encoder.transformer_blocks(), 1), 1)
        return images * share * sum(map(self._an_image, encoder.parts)) / self._rate(config)

    def text_backbone_seconds(self, usual: Config, is_here: bool) -> tuple[float, float]:
        """To get it ready, and for its features."""
        height, width = self._pool.encoder(usual.model).preprocessing.size
        names = len(self._dataset.classes) * _OPERATIONS_A_NAME / self._rate(usual)
        download = 0 if is_here else TEXT_BACKBONE_BYTES / _BYTES_A_SECOND
        operations = len(self._pictures) * _TEXT_BACKBONE_OPERATIONS * height * width / 224**2
        return _TEXT_BACKBONE_SECONDS + names + download, operations / self._rate(usual)

    def _rate(self, config: Config) -> float:
        """Operations a second, of the engine that would run its backbone."""
        engine, ranks = self._pool.encoder(config.model).engine, self._pool.ranks
        if (engine := engine if config.model.freeze else engine.for_training()) not in self._rates:
            self._rates[engine] = ranks.gather(engine.operations_a_second())[0] * ranks.count
        return self._rates[engine]

    def _once(self, config: Config) -> float:
        """The operations for the images that pass a backbone just once."""
        data, parts = self._dataset, self._pool.encoder(config.model).parts
        if config.model.freeze:
            settings = [config.method_settings[name] for name in config.heads]
            more = [pair[1] for own in settings for pair in wanted_augmentations(data.train, own)]
            missing = self._pool.features(config.model).count_missing(self._pictures + more)
            return sum(n * self._an_image(part) for n, part in zip(missing, parts, strict=True))
        scored = len(data.validation) + len(data.target) + len(data.test)
        images = len(self._pictures) if config.model.last_blocks else scored
        return images * sum(map(self._an_image, parts))

    def _an_image(self, part: Encoder) -> float:
        if part not in self._operations:
            self._operations[part] = part.operations_an_image()
        return self._operations[part]
