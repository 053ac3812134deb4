"""From a run's images to its model: the loop if anything trains, then any head."""

import contextlib
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from afield._arrays import Array
from afield._config.config import Config
from afield._console import log
from afield._encoders.pool import EncoderPool
from afield._encoders.prompts import Prompts, read_prompts, why_no_names
from afield._errors import RunError, UserError
from afield._heads.base import MOST_TARGET_ROWS
from afield._pipeline.engines import open_engine
from afield._pipeline.source_rows import source_of
from afield._store.architecture import Architecture
from afield._store.card import Card, UnknownRule
from afield._store.dataset import Dataset, sample_of
from afield._store.model import FittedModel, Neck
from afield._tasks.base import Fitted


@contextlib.contextmanager
def environment(config: Config) -> Iterator[EncoderPool]:
    engine = open_engine(config.train.device, config.train.precision)
    with engine.running() as ranks:
        try:
            yield EncoderPool(engine, ranks, config.train.seed)
        except (RuntimeError, MemoryError) as error:
            if not engine.is_out_of_memory(error):
                raise
            size = config.train.batch_size
            raise RunError(
                f"The {engine.device_type.upper()} device ran out of memory. Train again with a"
                f" smaller --image-size or --backbone, or with --batch-size {max(size // 2, 2)} if"
                " the backbone trains."
            ) from None


class Fitter:
    """Its steps are `preload`, `prepare` and `fit`. The first two refuse all that cannot work."""

    def __init__(self, config: Config, pool: EncoderPool) -> None:
        self._pool, self._trainer = pool, None
        if config.model.has_layers_to_learn or not config.heads:
            from afield._training.trainer import Trainer

            self._trainer = Trainer(config, pool)
        self.encoder = self._trainer.encoder if self._trainer else pool.encoder(config.model)
        self.config = config.changed("model", image_size=self.encoder.preprocessing.size).changed(
            "train", precision=self.encoder.engine.precision, devices=pool.ranks.count
        )
        self._no_names: str | None = f"{config.train.method} makes no use of them"
        if any(head.class_names != "unused" for head in config.heads.values()):
            self._no_names = why_no_names(config.names, config.model, self.encoder)
        if self._no_names and config.by_names_alone:
            raise UserError(f"The class names cannot make a model, because {self._no_names}.")

    def preload(self, files: Mapping[str, str]) -> dict[str, str]:
        """Decodes these images or gets their features. Returns why each unreadable one is so."""
        return (self._trainer or self._pool.features(self.config.model)).preload(files)

    def prepare(self, dataset: Dataset) -> None:
        model, unknown = self.config.model, self.config.has_unknown_output
        architecture = Architecture(
            **model.model_dump(include={"last_stride", "normalize", "neck", "standardize", "head"}),
            backbone=self.encoder.spec,
            width=self.encoder.width,
            outputs=len(dataset.classes) + unknown,
            unknown_parts=model.unknown_parts if unknown else 1,
        )
        self._card = Card(
            task=self.config.train.task,
            classes=dataset.classes,
            architecture=architecture,
            preprocessing=self.encoder.preprocessing,
            unknown=UnknownRule(kind="output" if unknown else "none"),
            precision=self.encoder.engine.precision,
        )
        if self._trainer:
            self._trainer.build(dataset, architecture)
        self._dataset, self._prompts = dataset, self._read_prompts(dataset.classes)

    def fit(self, folder: Path, is_trial: bool = False) -> Fitted:
        config, dataset, shape, head = self.config, self._dataset, self._card.architecture, None
        if self._no_names and config.names.describe and not is_trial:
            log.warning(f"The descriptions of the classes are not used, because {self._no_names}.")
        if self._trainer:
            features, neck, linear = self._trainer.train(folder, dataset, draw=not is_trial)
        else:
            features, neck = self._pool.features(config.model), Neck(shape)
        for name, kind in config.heads.items():
            settings = config.method_settings[name]
            head = kind(settings, shape.unknown_parts * config.has_unknown_output)
            targets = config.task.targets(dataset.train, dataset)
            head.fit(source_of(dataset, targets, features, neck, settings, self._prompts))
            linear = head.linear_
        model = FittedModel(self._card, neck, linear)
        return Fitted(
            model, features, dataset, head, config.open_set, config.review, config.data.priors
        )

    def trial(self, dataset: Dataset) -> Array:
        """Fits, and keeps nothing but whether each test image comes out right."""
        self.prepare(dataset)
        with tempfile.TemporaryDirectory() as scratch:
            model, features, _, head, *_ = self.fit(Path(scratch), is_trial=True)
        if head:
            target = model.neck.rows(features.of(sample_of(dataset.target, MOST_TARGET_ROWS)))
            model = model._replace(head=head.adapt(target).linear_)
        predictions = model.logits(model.neck.rows(features.of(dataset.test))).argmax(1)
        hits: Array = predictions == self.config.task.targets(dataset.test, dataset)
        return hits

    def _read_prompts(self, classes: list[str]) -> Prompts | None:
        if self._no_names:
            return None
        config = self.config
        negatives = config.by_names_alone and config.open_set.enabled
        try:
            return read_prompts(config.names, classes, self.encoder, self._pool, negatives)
        except UserError as error:
            if config.by_names_alone or config.names.describe:
                raise
            log.warning(f"The class names are not used. {error}")
            return None
