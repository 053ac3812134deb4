"""From a recipe and what was asked of it to a list of cells."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from afield._bench import search
from afield._bench.cell import Cell
from afield._bench.names import file_name
from afield._bench.recipe import Metric, Recipe, Row, Task
from afield._bench.tasks import ROLES
from afield._config.config import Config, resolve
from afield._config.methods import known_methods, needs_of
from afield._config.recipes import as_tables
from afield._console import log
from afield._errors import UserError, first_few
from afield._tasks.table import task_named
from afield._training.methods.base import Method

_SET_BY_BENCH = {
    "train.method": "--methods or the recipe's rows",
    "train.seed": "--seeds or the recipe's seeds",
    **{f"data.{role}": "the recipe's tasks" for role in (*ROLES, "root")},
}
_MOST_CELLS = 100_000


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    rows: list[Row]
    tasks: list[Task]
    seeds: dict[str, list[int]]  # by task
    cells: list[Cell]
    metrics: list[Metric]
    has_every_task: bool
    settings: Mapping[str, Any]  # those given on top of the recipe's


def make_plan(
    recipe: Recipe,
    rows: list[Row],
    tasks: list[Task],
    *,
    seeds: Sequence[int],
    settings: Mapping[str, Any],
    own: Sequence[type[Method]],
    out: Path,
    has_every_task: bool,
) -> Plan:
    maker = _CellMaker(recipe, settings, own, out)
    maker.check_settings(rows, tasks)
    _check_names("rows", [row.title for row in rows])
    _check_names("tasks", [task.name for task in tasks])
    by_task = {
        task.name: list(dict.fromkeys(seeds or task.seeds or recipe.seeds)) for task in tasks
    }
    trials = recipe.search.trials if recipe.search else 1
    if len(rows) * trials * sum(map(len, by_task.values())) > _MOST_CELLS:
        raise UserError(f"This bench has more than {_MOST_CELLS:,} cells. Narrow it.")
    # A seed at a time, so that a bench stopped early has a whole table with fewer seeds.
    cells = [
        cell
        for place in range(max(map(len, by_task.values())))
        for task in tasks
        for seed in by_task[task.name][place : place + 1]
        for row in rows
        for cell in maker.cells(row, task, seed)
    ]
    metrics = list(dict.fromkeys(recipe.metrics))
    if not metrics:
        one_of_each = {(cell.row, cell.task): cell for cell in cells}.values()
        metrics = _usual_metrics([cell.config() for cell in one_of_each])
    return Plan(recipe, rows, tasks, by_task, cells, metrics, has_every_task, settings)


def _usual_metrics(configs: Sequence[Config]) -> list[Metric]:
    open_set = all(config.open_set.enabled for config in configs)
    return task_named(configs[0].train.task).usual_metrics(open_set)


class _CellMaker:
    def __init__(
        self, recipe: Recipe, settings: Mapping[str, Any], own: Sequence[type[Method]], out: Path
    ) -> None:
        self._recipe, self._given, self._out = recipe, settings, out
        self._known = known_methods(own)
        self._own = {method.__name__.lower(): method for method in own}

    def check_settings(self, rows: Sequence[Row], tasks: Sequence[Task]) -> None:
        """A setting that no chosen row uses would otherwise never be looked at."""
        recipe = self._recipe
        drawn = search.extremes(recipe.search) if recipe.search else []
        own = [row.settings for row in rows] + [task.settings for task in tasks]
        tables = (recipe.settings, self._given, *own)
        for key, value in (*drawn, *(pair for table in tables for pair in table.items())):
            if key in _SET_BY_BENCH:
                raise UserError(f"In a bench, {key} comes from {_SET_BY_BENCH[key]}. Remove it.")
            section = _section(key)
            method = section if section in self._known else "erm"
            resolve(None, as_tables({"train.method": method, key: value}), self._known)
        for row in rows:
            if idle := [key for key in row.settings if not self._applies(key, row)]:
                raise UserError(
                    f"The row '{row.title}' sets {idle[0]}, but its method is {row.method}."
                )
        for key in self._given:
            if not any(self._applies(key, row) for row in rows):
                log.warning(f"{key} has no effect, because no row uses {_section(key)}.")
            if keeping := [row.title for row in rows if key in row.settings]:
                log.warning(f"These rows keep their own {key}: {first_few(keeping)}.")

    def cells(self, row: Row, task: Task, seed: int) -> Iterator[Cell]:
        plain, found = self._cell(row, task, seed, {}), self._recipe.search
        if found is None:
            yield plain
            return
        folds = task.sources if found.rule == "leave-one-source-out" else []
        if len(folds) == 1:
            raise UserError(
                f"leave-one-source-out needs two sources or more, and the task '{task.name}' lists"
                " one. List each source, or use the rule source-validation."
            )
        made: list[Mapping[str, Any]] = []
        for trial in range(found.trials):
            cell = self._cell(row, task, seed, search.draw(found, trial))
            if cell.settings in made:  # the same run again could not change the choice
                continue
            made.append(cell.settings)
            name = f"{plain.folder.name}-trial-{trial}"
            yield replace(cell, trial=trial, folder=plain.folder.with_name(name))
            for place, source in enumerate(folds):
                rest = [other for other in folds if other != source]
                yield replace(
                    cell,
                    trial=trial,
                    left_out=Path(source).name,
                    folder=plain.folder.with_name(f"{name}-fold-{place}"),
                    settings={**cell.settings, "data.sources": rest, "data.test": [source]},
                )

    def _cell(self, row: Row, task: Task, seed: int, drawn: Mapping[str, Any]) -> Cell:
        # A row's own settings come last, because its name stands for them.
        layers = (self._recipe.settings, task.settings, drawn, self._given, row.settings)
        settings = {
            "train.report": False,
            **{k: v for layer in layers for k, v in layer.items() if self._applies(k, row)},
            **{f"data.{role}": getattr(task, role) for role in (*ROLES, "root")},
            "train.method": row.method,
            "train.seed": seed,
        }
        cell = Cell(
            row=row.title,
            task=task.name,
            seed=seed,
            trial=None,
            left_out=None,
            folder=self._out
            / "cells"
            / file_name(row.title)
            / file_name(task.name)
            / f"seed-{seed}",
            recipe=row.recipe,
            methods=tuple(self._own.get(name, name) for name in row.method_names),
            settings=settings,
        )
        if self._wants_held_out_images(cell, task):
            return replace(cell, settings={**settings, "data.target": task.test, "data.test": []})
        return cell

    def _wants_held_out_images(self, cell: Cell, task: Task) -> bool:
        domains = self._recipe.domains
        listed = any(own.name == task.name and own.test for own in self._recipe.tasks)
        if not domains or domains.role != "auto" or task.target or listed:
            return False
        config = cell.config()
        needs = needs_of(config.methods)
        return (
            needs.target
            or needs.target_afterwards
            or (needs.second_domain and len(task.sources) < 2)
            or (needs.unlabeled and not (task.unlabeled or config.data.labels_per_class))
        )

    def _applies(self, key: str, row: Row) -> bool:
        return _section(key) not in self._known or _section(key) in row.method_names


def _section(key: str) -> str:
    return key.strip().partition(".")[0]


def _check_names(kind: str, names: Sequence[str]) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if (folder := file_name(name).casefold()) in seen:
            raise UserError(
                f"The {kind} '{seen[folder]}' and '{name}' would share a folder. Give each its own"
                " name."
            )
        seen[folder] = name
