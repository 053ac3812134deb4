"""Starting and resuming runs."""

import contextlib
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from afield._config.config import Config, resolve
from afield._config.methods import Methods, is_auto, known_methods, needs_of
from afield._config.recipes import as_tables, merged, read_recipe
from afield._console import log
from afield._dataset.groups import Sets
from afield._dataset.roles import Roles
from afield._dataset.splits import make_dataset, near_copies_in
from afield._dataset.survey import Survey, check_unchanged, digest_all
from afield._encoders.pool import EncoderPool
from afield._errors import UserError
from afield._files import write_atomically
from afield._heads.priors import as_priors
from afield._images.forms import Form, chosen_settings, forms_of, training_notes
from afield._pipeline.announce import announce, check_dataset
from afield._pipeline.auto.plan import plan
from afield._pipeline.engines import warn_unless_int8
from afield._pipeline.enough import needless
from afield._pipeline.finish import finish
from afield._pipeline.fit import Fitter, environment
from afield._pipeline.launch import launch, needs_launch
from afield._pipeline.report import report
from afield._pipeline.run import Run
from afield._predict.sources import StrPath
from afield._readers.label_kind import OtherTask
from afield._readers.moved import load_dataset
from afield._readers.notebook.in_memory import Data, as_paths, naming_as_given
from afield._settings import ModelConfig
from afield._store import run_folder

if TYPE_CHECKING:
    from afield._training.methods.base import Method

OneMethod: TypeAlias = str | type["Method"]
Forms = dict[str, dict[str, Form]]  # of a sample of each role's images


def train(
    sources: Data = None,
    *,
    out: StrPath,
    target: Data = None,
    unlabeled: Data = None,
    test: Data = None,
    validation: Data = None,
    group: str | None = None,
    root: StrPath | None = None,
    layout: str | None = None,
    image_column: str | None = None,
    label_column: str | None = None,
    method: "OneMethod | Sequence[OneMethod] | None" = None,
    backbone: StrPath | None = None,
    pretrained: bool | None = None,
    freeze: bool | None = None,
    open_set: bool | None = None,
    classes: str | Sequence[str] | None = None,
    describe: Mapping[str, str] | None = None,
    priors: Mapping[str, float] | None = None,
    labels_per_class: int | None = None,
    task: str | None = None,
    max_error: float | None = None,
    recall: Mapping[str, float] | None = None,
    steps: int | None = None,
    batch_size: int | None = None,
    image_size: int | str | tuple[int, int] | None = None,
    lr: float | None = None,
    seed: int | None = None,
    device: str | None = None,
    precision: str | None = None,
    devices: int | None = None,
    budget: str | None = None,
    recipe: StrPath | None = None,
    settings: Mapping[str, object] | None = None,
) -> Run:
    """Fit a model on labelled images, and save it with its scores and a report.

    Each argument is the `afield train` option of that name, and None leaves it to the recipe or
    the default. Images may be given as a path to a folder or a table, a DataFrame, a torch or
    Hugging Face dataset, a DataLoader, NumPy arrays, tensors, PIL images, the pair (images,
    labels), or a list of those. Arrays must be RGB: OpenCV's BGR needs `image[..., ::-1]` first.

    The images:
        sources: The labelled images to learn from, from one domain or several.
        target: Images from where the model will be used. Any labels only score the model.
        unlabeled: More images from the sources' own domains, whose labels are never read.
        validation: Labelled images to validate on, in place of a held-back tenth of the sources.
        test: Labelled images that only score the finished model.

    How they are read:
        root: Where the paths in a table start. By default that is the table's own folder.
        layout: "classes" or "domains" says what the top folders are, and "names" says that the
            file names hold the labels. By default afield works it out.
        image_column, label_column: The columns of a table that hold the images and the labels.
        group: A column, such as a patient, whose rows stay on one side of the validation split.
        classes: The only classes to train on. With no sources, their names make the model.
        labels_per_class: How many labels of a class to keep in each source. The other images are
            used without theirs.

    The model:
        task: "classify" names one class, "multilabel" any number of tags, and "regression" a
            number. "reid" matches identities across cameras. By default the labels show which of
            the first three it is.
        method: A name that `afield methods` lists, a `Method` subclass, or a list of those to
            use together. The default, "auto", chooses for you.
        budget: The time that "auto" may plan for, such as "10m".
        backbone: The network that turns an image into features: a timm name, a Hugging Face id, a
            local folder, "alexnet", "digits" or "osnet".
        pretrained, freeze: Whether the backbone starts from published weights, and stays fixed.
        image_size: The size that images are resized to, as one side or as (height, width).
        describe: Words for what each class looks like, for a backbone that also reads text.
        priors: Roughly how common some classes are in the target, as in {"defective": 0.02}.
        open_set: Whether to expect classes that no source has, and answer "unknown" for them.
        max_error: Answers are marked "unsure" until the rest are wrong this often, as in 0.05.
        recall: For some classes, the share of their images that must be answered right or marked
            "unsure", as in {"crack": 0.95}.

    The run:
        out: The folder to write to. It must not hold a run already.
        steps, batch_size, lr: The number of updates, the labelled images that each process takes
            for one, and the learning rate.
        seed: It decides everything random, and is 0 by default.
        device, devices: "auto", "cpu", "cuda", "cuda:N" or "mps", and the number of processes.
        precision: "fp32", "bf16", "int8" or "auto". That is int8 for the default backbones, frozen
            on a CPU, and otherwise bf16 where the hardware has it.
        recipe: Settings to start from, as a built-in name or a TOML file.
        settings: Any setting, as {"section.key": value}. This is `--set`, and it overrides the
            recipe. The other arguments override both.

    Returns:
        The finished `Run`. Bad input raises `UserError`, and other known failures `RunError`.

    Example:
        >>> sources = ["photos/berlin", "photos/lagos"]  # each has a folder for each class
        >>> run = afield.train(sources, target="photos/lima", out="runs/lima")
        >>> afield.load(run).classes
        ['cat', 'dog']
    """
    listed = [] if method is None else [method] if isinstance(method, str | type) else list(method)
    known = known_methods(entry for entry in listed if not isinstance(entry, str))
    folder, start = Path(out), os.fspath(root) if root else None
    run_folder.check_free(folder)

    def paths(data: Data, name: str) -> list[str] | None:
        return as_paths(data, folder / run_folder.INPUTS, name, start) or None

    options = {
        "data.sources": paths(sources, "source"),
        "data.target": paths(target, "target"),
        "data.unlabeled": paths(unlabeled, "unlabeled"),
        "data.test": paths(test, "test"),
        "data.validation_sets": paths(validation, "validation"),
        "data.group": group,
        "data.image_column": image_column,
        "data.label_column": label_column,
        "data.root": start,
        "data.layout": layout,
        "data.classes": classes.split(",") if isinstance(classes, str) else classes,
        "data.labels_per_class": labels_per_class,
        "data.priors": None if priors is None else as_priors(priors),
        "names.describe": describe and dict(describe),
        "model.backbone": backbone and os.fspath(backbone),
        "model.pretrained": pretrained,
        "model.freeze": freeze,
        "model.image_size": image_size,
        "open_set.enabled": open_set,
        "review.max_error": max_error,
        "review.recall": recall and dict(recall),
        "optimizer.lr": lr,
        "train.method": (
            "+".join(m if isinstance(m, str) else m.__name__.lower() for m in listed) or None
        ),
        "auto.budget": budget,
        "train.task": task,
        "train.steps": steps,
        "train.batch_size": batch_size,
        "train.seed": seed,
        "train.device": device,
        "train.precision": precision,
        "train.devices": devices,
    }
    given = {
        **(settings or {}),
        **{name: value for name, value in options.items() if value is not None},
    }
    with naming_as_given(folder / run_folder.INPUTS):
        config, roles = _with_roles(os.fspath(recipe) if recipe else None, given, known)
        run_folder.check_apart(folder, roles.layouts, roles.paths())
        forms = _forms_by_role(roles)
        config = _with_decoding(config, forms)
        config.task.check(roles, needs_of(config.methods), config.open_set.enabled)
        config.check_needs(roles)
    if needs_launch(config):
        if is_auto(config.train.method):
            with environment(config) as pool:
                survey = digest_all(roles.paths())
                config = _planned(
                    config,
                    roles,
                    survey,
                    near_copies_in(roles, survey.digests, config.data),
                    pool,
                )
        with tempfile.TemporaryDirectory() as scratch:
            (file := Path(scratch, run_folder.CONFIG)).write_text(
                config.to_toml(), encoding="utf-8"
            )
            launch(config.train.devices, ["train", f"--recipe={file}", f"--out={folder}"], folder)
    else:
        _start(folder, config, roles, forms)
    return Run(folder)


def resume(
    run: StrPath, *, methods: Sequence["type[Method]"] = (), root: StrPath | None = None
) -> Run:
    """Finish an interrupted run from its last checkpoint. A finished run is not trained again.

    Args:
        run: The run's folder.
        methods: Any `Method` subclasses of your own that the run used.
        root: Where the run's images are, if they moved.

    Returns:
        The finished `Run`.

    Example:
        >>> afield.resume("runs/lima").path.name
        'lima'
    """
    folder, start = Path(run), os.path.abspath(root) if root else None
    if (folder / run_folder.METRICS).is_file():
        log.info(f"The run in {folder} has already finished.")
        _add_missing_report(folder)
        return Run(folder)
    if not (folder / run_folder.CONFIG).is_file():
        raise UserError(
            f"{folder} holds no run: it has no {run_folder.CONFIG}. Start one with afield train."
        )
    config = resolve(str(folder / run_folder.CONFIG), {}, known_methods(methods))
    if needs_launch(config):
        moved = [f"--root={start}"] if start else []
        launch(config.train.devices, ["resume", os.path.abspath(folder), *moved], folder)
        return Run(folder)
    with environment(config) as pool, contextlib.ExitStack() as held:
        ranks = pool.ranks
        if ranks.count != config.train.devices:
            raise UserError(
                f"This run began with {config.train.devices} processes, so it cannot resume with"
                f" {ranks.count}."
            )
        ranks.on_first(lambda: held.enter_context(run_folder.locked(folder)))
        dataset = load_dataset(folder / run_folder.IMAGES, start)
        check_unchanged(dataset)
        if start:  # so that later commands need not be told again
            ranks.on_first(lambda: write_atomically(folder / run_folder.IMAGES, dataset.to_json()))
        fitter = Fitter(config, pool)
        files = {item.digest: item.path for item in dataset.items()}
        for digest, reason in fitter.preload(files).items():
            raise UserError(
                f"Cannot read {files[digest]} any more: {reason}. Put it back as it was."
            )
        fitter.prepare(dataset)
        _fit_and_finish(folder, fitter)
    return Run(folder)


def _with_roles(
    recipe: str | None, given: Mapping[str, object], known: Methods
) -> tuple[Config, Roles]:
    """Labels that leave no doubt choose the task, unless the options are a classifier's."""
    config = resolve(recipe, as_tables(given), known)
    try:
        return config, config.read_roles()
    except OtherTask as other:
        is_stated = "task" in config.given.get("train", {}) or config.open_set.enabled
        if is_stated or any(other.task not in head.tasks for head in config.heads.values()):
            raise
        config = resolve(recipe, as_tables({**given, "train.task": other.task}), known)
    log.info(f"The labels are {config.task.labels_are}, so this is --task {config.train.task}.")
    return config, config.read_roles()


def _add_missing_report(folder: Path) -> None:
    """A run can be killed after its scores are written and before its report is."""
    config = folder / run_folder.CONFIG
    if (folder / run_folder.REPORT).exists() or not config.is_file():
        return
    if "adapted" in Run(folder).metrics or read_recipe(str(config)).get("train", {}).get("report"):
        report(folder)


def _start(folder: Path, config: Config, roles: Roles, forms: Forms) -> None:
    with environment(config) as pool, contextlib.ExitStack() as held:
        ranks = pool.ranks
        for path, layout in roles.layouts.items():
            log.info(f"{path}: {layout}.")
        survey = digest_all(roles.paths())
        near = near_copies_in(roles, survey.digests, config.data)
        if is_auto(config.train.method):
            config = _planned(config, roles, survey, near, pool)
        fitter = Fitter(config, pool)
        warn_unless_int8(config.train.precision, fitter.encoder)
        notes = (
            n
            for role, own in forms.items()
            for n in training_notes(own, fitter.encoder.preprocessing, role)
        )
        roles.notes += dict.fromkeys(notes)
        survey = _with_enough(config, roles, survey, pool).narrowed(fitter.preload)
        for path, reason in survey.unreadable.items():
            log.warning(f"Skipping {path}: {reason}.")
        dataset = make_dataset(roles, *survey, config.data, config.train.seed, near)
        check_dataset(config, dataset)
        announce(fitter.config, dataset, pool.engine.device)
        fitter.prepare(dataset)
        files = {run_folder.IMAGES: dataset.to_json(), run_folder.CONFIG: fitter.config.to_toml()}
        ranks.on_first(lambda: run_folder.create(folder, files))
        ranks.on_first(lambda: held.enter_context(run_folder.locked(folder)))
        _fit_and_finish(folder, fitter)


def _with_enough(config: Config, roles: Roles, survey: Survey, pool: EncoderPool) -> Survey:
    """The roles lose any sources that are left out."""
    saturates = any(head.saturates for head in config.heads.values())
    data, is_frozen = config.data, not config.model.has_layers_to_learn
    if data.use_all or data.labels_per_class or not (saturates and is_frozen):
        return survey
    if not (left_out := needless(roles, survey.digests, pool.features(config.model))):
        return survey
    before = len(roles.sources)
    roles.sources = [own for own in roles.sources if survey.digests.get(own.path) not in left_out]
    roles.notes.append(
        f"The run uses {len(roles.sources):,} of the {before:,} source images, as the last doubling"
        " gained nothing on others of them. --set data.use_all=true uses them all."
    )
    paths = [path for path in roles.paths() if path in survey.digests]
    return survey._replace(digests={path: survey.digests[path] for path in paths})


def _fit_and_finish(folder: Path, fitter: Fitter) -> None:
    config, fitted = fitter.config, fitter.fit(folder)
    outcome, about = config.task.conclude(fitted), {"method": config.train.method}
    finish(folder, outcome, fitted.features, about, config.train.report)


def _planned(config: Config, roles: Roles, survey: Survey, near: Sets, pool: EncoderPool) -> Config:
    return plan(config, make_dataset(roles, *survey, config.data, config.train.seed, near), pool)


def _forms_by_role(roles: Roles) -> Forms:
    groups = {
        "the sources": roles.sources,
        "the target": roles.target,
        "the unlabelled images": roles.unlabeled,
        "the test": roles.test,
    }
    return {role: forms_of([record.path for record in own]) for role, own in groups.items()}


def _with_decoding(config: Config, forms: Forms) -> Config:
    """With one range for all 16-bit and float images, and one background for transparent ones."""
    stated = config.given.get("model", {}).keys() & ModelConfig.model_fields
    chosen = chosen_settings(
        forms["the sources"], forms["the target"], config.model.model_dump(include=stated)
    )
    return replace(config.changed("model", **chosen), given=merged(config.given, {"model": chosen}))
