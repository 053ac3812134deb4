"""A run's settings: defaults, then a recipe, then the command line."""

import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import tomli_w
from pydantic import ValidationError

from afield._config.methods import AnyMethod, Methods, check_needs, is_auto, look_up, needs_of
from afield._config.recipes import SECTIONS, Tables, anchored, merged, read_recipe
from afield._console import log
from afield._dataset.roles import DataConfig, Roles
from afield._encoders.layouts import SMALL_BACKBONES
from afield._encoders.prompts import NamesConfig
from afield._errors import UserError, suggest
from afield._evaluation.review import ReviewConfig
from afield._heads.base import Head
from afield._names import spelled_out
from afield._needs import Needs
from afield._section import Section
from afield._settings import (
    AugmentConfig,
    AutoConfig,
    ModelConfig,
    OpenSetConfig,
    OptimizerConfig,
    TrainConfig,
)
from afield._store import formats
from afield._tasks.base import Task
from afield._tasks.table import task_named

if TYPE_CHECKING:
    from afield._training.methods.base import Method

_DECIDE_DEFAULTS = ("backbone", "pretrained", "weights", "freeze", "last_blocks")  # keys of [model]


@dataclass(frozen=True)
class Config:
    data: DataConfig
    model: ModelConfig
    names: NamesConfig
    augment: AugmentConfig
    train: TrainConfig
    optimizer: OptimizerConfig
    open_set: OpenSetConfig
    review: ReviewConfig
    auto: AutoConfig
    methods: Methods
    method_settings: Mapping[str, Section]
    given: Tables = field(compare=False)  # what the user set, as against defaults

    def changed(self, section: str, **values: object) -> "Config":
        return replace(self, **{section: getattr(self, section).model_copy(update=values)})

    @property
    def task(self) -> Task:
        return task_named(self.train.task)

    @property
    def heads(self) -> dict[str, type[Head]]:
        """One at most."""
        return {name: own for name, own in self.methods.items() if issubclass(own, Head)}

    @property
    def loop_methods(self) -> dict[str, "type[Method]"]:
        return {name: own for name, own in self.methods.items() if not issubclass(own, Head)}

    @property
    def trains(self) -> bool:
        """Whether the loop runs. Before a head, it does only if earlier layers are to learn."""
        return not self.heads or bool(self.model.has_layers_to_learn and self.train.steps)

    @property
    def by_names_alone(self) -> bool:
        return any(head.class_names == "alone" for head in self.heads.values())

    @property
    def has_unknown_output(self) -> bool:
        by_names = self.by_names_alone and self.open_set.enabled
        return by_names or needs_of(self.methods).unknown_output

    def read_roles(self) -> Roles:
        return self.task.read_roles(self.data)

    def check_needs(self, roles: Roles) -> None:
        self.names.check(roles.named or {str(record.label) for record in roles.sources})
        if not (roles.sources or self.by_names_alone or is_auto(self.train.method)):
            raise UserError(
                f"{self.train.method} learns from labelled images, and no source is named. Name"
                " one, or leave out --method to make a model from the class names alone."
            )
        for name, head in self.heads.items():
            if self.train.task not in head.tasks:
                tasks = " or ".join(head.tasks)
                raise UserError(f"{name} is for --task {tasks}. Choose another method.")
        for name in self.loop_methods:
            if reason := self.task.why_not(name):
                raise UserError(
                    f"{name} does not suit --task {self.train.task}, because {reason}. Leave out"
                    " --method, or try mixstyle."
                )
        self.task.check_wishes(self.review, self.data.priors)
        if self.task.labels and (self.train.images_per_class or self.train.triplet_weight):
            raise UserError("train.images_per_class and train.triplet_weight need classes.")
        if self.task.keeps_head and self.train.cosine_scale:
            raise UserError("train.cosine_scale is for --task reid.")
        if "stylematch" in self.methods and self.train.cosine_scale:
            raise UserError("stylematch scores by cosine in its own way. Set train.cosine_scale=0.")
        check_needs(
            self.methods,
            target=bool(roles.target),
            unlabeled=bool(roles.unlabeled or self.data.labels_per_class),
            domains=len({r.domain for r in roles.sources if r.split != "validation"}) or 1,
            frozen=self.model.freeze,
        )

    def to_toml(self) -> str:
        """Every setting, with paths that hold from any folder."""
        sections = {**{name: getattr(self, name) for name in SECTIONS}, **self.method_settings}
        tables = {name: section.model_dump(exclude_none=True) for name, section in sections.items()}
        return tomli_w.dumps({"format": formats.RECIPE.version, **anchored(tables, Path.cwd())})


def resolve(recipe: str | None, options: Tables, known: Methods) -> Config:
    if taken := [name for name in known if name in SECTIONS]:
        raise UserError(f"'{taken[0]}' names a table of settings. Rename your method's class.")
    stated = read_recipe(recipe) if recipe else {}
    for name, table in merged(stated, options).items():
        origin = f"{recipe}: " if recipe and name not in options else ""
        _check_keys(name, table, known, origin)
    chosen = _keys(stated)
    if "reasons" in stated.get("auto", {}):  # a run's record, which holds defaults too
        chosen = set(_validated("auto", stated["auto"], AutoConfig).model_dump()["chosen"])
        stated = _fit_for_reuse(stated, chosen, options, known)
    config = assemble(merged(stated, options), known)
    config = config.changed("auto", chosen=sorted(chosen | _keys(options)))
    _check_storable(config)
    planned = is_auto(config.train.method)
    idle = [name for name in options if name in known and name not in config.methods]
    sets_auto = "auto" in options and "reasons" not in options["auto"]  # any record has that table
    if not planned and (idle := idle + ["auto"] * sets_auto):
        log.warning(
            f"The settings of {idle[0]} have no effect, because --method is {config.train.method}."
        )
    return config


def _check_storable(config: Config) -> None:
    for line in config.to_toml().split("\n"):
        if (shown := spelled_out(line)) != line:
            raise UserError(
                f"{shown.strip(' ,')} is not UTF-8, so the run's settings cannot hold it. "
                "Rename what it names."
            )


def _keys(tables: Tables) -> set[str]:
    return {f"{name}.{key}" for name, table in tables.items() for key in table}


def _fit_for_reuse(record: Tables, chosen: set[str], options: Tables, known: Methods) -> Tables:
    """Under another method, a run's record loses what was only the old method's default."""
    before = record.get("train", {}).get("method", "auto")
    if (after := options.get("train", {}).get("method", before)) == before:
        return record
    methods, planned = look_up(str(after), known), record["auto"].get("reasons")
    defaults = _defaults_then(record, str(before), known)
    kept = chosen | {f"model.{key}" for key in _DECIDE_DEFAULTS}
    if planned:
        kept.add("open_set.enabled")  # which a plan never turns on by itself
    if "model.freeze" not in chosen and (_has_head(methods) or needs_of(methods).backbone_passes):
        kept.remove("model.freeze")
    if planned and _has_head(methods):  # a head has no use for the training that a plan set up
        steps = {key: record["train"].get(key) for key in ("steps", "average")}
        defaults = merged(defaults, {"train": steps, "optimizer": record.get("optimizer", {})})
    left = {
        name: {
            key: value
            for key, value in table.items()
            if f"{name}.{key}" in kept or value != defaults.get(name, {}).get(key)
        }
        for name, table in record.items()
    }
    return {name: table for name, table in left.items() if table and name != "auto"}


def _defaults_then(record: Tables, method: str, known: Methods) -> Tables:
    """What a run of that method and backbone got with nothing else set."""
    # A user's own method may be unknown by now, and so may what it set.
    names = [name for part in method.lower().split("+") if (name := part.strip()) in known]
    task = record.get("train", {}).get("task", "classify")
    model = {k: v for k, v in record.get("model", {}).items() if k in _DECIDE_DEFAULTS}
    old = assemble(
        {"train": {"method": "+".join(names) or "erm", "task": task}, "model": model}, known
    )
    defaults = tomllib.loads(old.to_toml())
    del defaults["format"]
    return defaults


def _has_head(methods: Methods) -> bool:
    return any(issubclass(method, Head) for method in methods.values())


def assemble(given: Tables, known: Methods) -> Config:
    """Fill in every default."""
    checked = {
        name: _validated(name, table, _section(name, known)) for name, table in given.items()
    }
    train: Any = checked.get("train", TrainConfig())
    if is_auto(train.method) and not is_auto(own := task_named(train.task).method):
        return assemble(merged(given, {"train": {"method": own}}), known)
    methods = look_up(train.method, known)
    with_methods = merged(*map(_own_defaults, methods.values()), given)
    model: Any = checked.get("model", ModelConfig())
    if _has_head(methods):  # frozen by default
        model = _validated("model", with_methods["model"], ModelConfig)
    defaults = _defaults_for(model, needs_of(methods))
    defaults = merged(task_named(train.task).defaults(model, _keys(given)), defaults)
    frozen = [m._defaults_if_frozen for m in methods.values() if not issubclass(m, Head)]
    tables = merged(defaults, *(frozen if model.freeze else ()), with_methods)
    if needs_of(methods).unknown_output:
        tables = merged(tables, {"open_set": {"enabled": True}})
    built: dict[str, Any] = {
        name: _validated(name, tables.get(name, {}), _section(name, known))
        for name in (*SECTIONS, *methods)
    }
    if not built["train"].steps and not _has_head(methods):
        raise UserError(f"train.steps cannot be 0: {train.method} needs one step or more.")
    if built["train"].images_per_class and built["train"].domains_per_batch:
        raise UserError(
            "train.images_per_class and train.domains_per_batch are two ways to fill a batch."
            " Set only one."
        )
    _check_last_blocks(built["model"], methods)
    return Config(
        **{name: built[name] for name in SECTIONS},
        methods=methods,
        method_settings={name: built[name] for name in methods},
        given=given,
    )


def _check_last_blocks(model: ModelConfig, methods: Methods) -> None:
    if model.last_blocks and model.freeze:
        raise UserError("model.last_blocks trains part of the backbone. Add --no-freeze.")
    for name, method in methods.items():
        needs = method.needs
        if model.last_blocks and needs.backbone_passes and (needs.unlabeled or not needs.restyles):
            raise UserError(
                f"{name} shows the whole backbone augmented images, so it cannot use the stored"
                " activations of model.last_blocks. Leave that out, or choose another method."
            )


def _section(name: str, known: Methods) -> type[Section]:
    return SECTIONS.get(name) or known[name].Config


def _own_defaults(method: AnyMethod) -> Mapping[str, Mapping[str, Any]]:
    if not issubclass(method, Head):
        return method.defaults
    model = {"freeze": True, "normalize": True, "head": [], **method.model_defaults}
    return {"model": model, "train": {"steps": 0}}


def _defaults_for(model: ModelConfig, needs: Needs) -> Tables:
    """Defaults that follow from what is being trained."""
    layers: list[Tables] = []
    if model.backbone in SMALL_BACKBONES:
        layers.append(
            {
                "model": {"head": list(SMALL_BACKBONES[model.backbone].head)},
                "augment": {"flip": False},
            }
        )
    if layers or model.freeze or not (model.pretrained or model.weights):
        layers.append({"train": {"steps": 1500}, "optimizer": {"lr": 1e-3, "head_lr_factor": 1.0}})
    if model.last_blocks and (model.pretrained or model.weights):
        rates = {"lr": 5e-5, "head_lr_factor": 40.0, "warmup": 0.05}
        layers.append({"train": {"steps": 200, "average": "ema"}, "optimizer": rates})
    if model.freeze and (needs.trained_features or needs.batch_norm):
        layers.append({"model": {"neck": [256]}})  # or the method would have nothing to change
    return merged(*layers)


def _check_keys(name: str, table: Mapping[str, Any], known: Methods, origin: str) -> None:
    if name not in SECTIONS and name not in known:
        raise UserError(
            f"{origin}There is no section '{name}'. {suggest(name, [*SECTIONS, *known])}"
        )
    keys = _section(name, known).model_fields
    for key in table:
        if key not in keys:
            elsewhere = [f"{n}.{key}" for n, other in SECTIONS.items() if key in other.model_fields]
            own = [f"{name}.{known_key}" for known_key in keys]
            hint = f"Did you mean '{elsewhere[0]}'?" if elsewhere else suggest(f"{name}.{key}", own)
            raise UserError(f"{origin}There is no setting '{name}.{key}'. {hint}")


def _validated(name: str, table: Mapping[str, Any], section: type[Section]) -> Section:
    try:
        return section.model_validate(table)
    except ValidationError as error:
        first = error.errors()[0]
        key = first["loc"][0] if first["loc"] else ""
        raise UserError(
            f"{name}.{key} cannot be {table.get(str(key))!r}: {first['msg']}."
        ) from None
