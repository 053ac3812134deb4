"""The arrays that a run's head is fitted from, for benchmarks that try many heads on them."""

import argparse
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, stdev
from typing import NamedTuple

import numpy as np

from afield._arrays import Array
from afield._bench.planning import Asked, plan_bench
from afield._cli.memory import keep_freed_memory
from afield._config.config import Config
from afield._dataset.splits import make_dataset, near_copies_in
from afield._dataset.survey import digest_all
from afield._encoders.base import Encoder
from afield._encoders.pool import EncoderPool
from afield._evaluation.density import fit_density
from afield._evaluation.estimate import Estimate
from afield._evaluation.plain import fit_plain
from afield._heads.base import MOST_TARGET_ROWS, Head, Source
from afield._heads.gaussians import class_statistics
from afield._heads.lda import Lda
from afield._linear import Linear
from afield._pipeline.auto.candidates import PHOTO_BACKBONE
from afield._pipeline.engines import open_engine
from afield._pipeline.fit import Fitter
from afield._pipeline.source_rows import source_of
from afield._ranks import Ranks
from afield._settings import OpenSetConfig
from afield._store.dataset import label_indices, sample_of
from afield._store.model import FittedModel
from afield._store.state import AdaptationState
from afield._tasks.classification.adapter import at_target, proportions
from afield._tasks.classification.fitting import calibrated
from afield._tasks.sites import SAMPLE_ROWS

# Those of `field` that were in view while the default head was first designed.
FIRST_TASKS = ("blood", "cartons", "corn", "gestures", "produce", "satellite", "solar")


class Case(NamedTuple):
    task: str
    seed: int
    source: Source
    target: Array
    truths: Array  # of the target's rows; a class that no source has comes last
    held: tuple[Array, Array]  # the validation rows and their labels
    model: FittedModel  # the run's own, not yet calibrated
    encoder: Encoder
    paths: list[str]  # of the whole target
    plain: Array  # the rows of plain images

    def accuracy(self, head: Linear) -> float:
        predictions = head.logits(self.target).argmax(1).clip(max=len(self.source.classes))
        return 100 * float((predictions == self.truths).mean())

    def only(self, kept: Array) -> "Case":
        return self._replace(target=self.target[kept], truths=self.truths[kept])

    def with_source(self, **changes: object) -> "Case":
        return self._replace(source=self.source._replace(**changes))

    def lda(self, **settings: float) -> Lda:
        return Lda(Lda.Config(**settings)).fit(self.source).adapt(self.target)


def over_seeds(scores: list[float], of: list[Case]) -> str:
    seeds = {case.seed for case in of}
    means = [fmean(s for s, c in zip(scores, of, strict=True) if c.seed == n) for n in seeds]
    return f"{fmean(means):.1f}" + (f" ± {stdev(means):.1f}" if len(means) > 1 else "")


def model_of(case: Case, head: Head) -> tuple[FittedModel, Estimate | None]:
    """The model that a run with this head would save, and its estimate."""
    source, (held, truths), model = case.source, case.held, case.model._replace(head=head.linear_)
    model = calibrated(model, model.logits(held), truths, OpenSetConfig())
    learnt_from = head.learnt_from_ or (source.rows, source.labels)
    sample = np.random.default_rng(0).permutation(source.rows)[:SAMPLE_ROWS]
    state = AdaptationState(
        statistics=class_statistics(*learnt_from, len(source.classes)),
        hyperparameters=head.hyperparameters_,
        sources=[fit_density(sample, proportions(model, sample))],
        plain=fit_plain(case.plain, sample),
    )
    model = model._replace(state=state)
    return at_target(model, case.target[:SAMPLE_ROWS]) if len(case.target) else (model, None)


def parser_of(about: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("recipe", nargs="?", default="field")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", default="0,1,2")
    return parser


def case_of(task: str, config: Config, pool: EncoderPool) -> Case:
    fitter, roles, seed = Fitter(config, pool), config.read_roles(), config.train.seed
    survey = digest_all(roles.paths()).narrowed(fitter.preload)
    near = near_copies_in(roles, survey.digests, config.data)
    fitter.prepare(dataset := make_dataset(roles, *survey, config.data, seed, near))
    with tempfile.TemporaryDirectory() as scratch:
        model, features = fitter.fit(Path(scratch), is_trial=True)[:2]
    labels = label_indices(dataset.train, dataset.classes)
    settings = config.method_settings.get("lda") or Lda.Config(views=0)
    source = source_of(dataset, labels, features, model.neck, settings, fitter._prompts)
    target = sample_of(dataset.target, MOST_TARGET_ROWS)
    index_of = {name: index for index, name in enumerate(dataset.classes)}
    truths = np.array([index_of.get(item.label, len(index_of)) for item in target])
    rows, held_rows = (model.neck.rows(features.of(own)) for own in (target, dataset.validation))
    held = held_rows, label_indices(dataset.validation, dataset.classes)
    paths, plain = [item.path for item in target], model.neck.rows(features.plain(len(rows)))
    return Case(task, seed, source, rows, truths, held, model, fitter.encoder, paths, plain)


def cases(
    recipe: str, data: Path, seeds: str, tasks: tuple[str, ...] = (), backbone: str = PHOTO_BACKBONE
) -> Iterator[Case]:
    """One for each task and seed of a bench recipe whose held-out domain is the target."""
    logging.getLogger("afield").setLevel(logging.WARNING)
    keep_freed_memory()
    pool = EncoderPool(open_engine(), Ranks(), seed=0)
    asked = Asked.of("lda", tasks, seeds, {"model.backbone": backbone})
    with tempfile.TemporaryDirectory() as out:
        plan = plan_bench(recipe, data, Path(out), asked)
    return (case_of(cell.task, cell.config(), pool) for cell in plan.cells)
