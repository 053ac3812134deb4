"""From a recipe's name and a command's options to one plan, or to one for each part of a suite."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from textwrap import indent
from typing import Any, NamedTuple

from afield._bench.cell import Cell
from afield._bench.names import file_name
from afield._bench.plan import Plan, make_plan
from afield._bench.recipe import Part, Recipe, Row, Suite, Task, read_bench
from afield._bench.selection import choose_rows, choose_seeds, choose_tasks, split_names
from afield._bench.tasks import MissingData, list_tasks, locate
from afield._config.methods import known_methods
from afield._config.recipes import read_recipe
from afield._console import log
from afield._errors import UserError, suggest
from afield._pipeline.train import OneMethod


class Asked(NamedTuple):
    """What narrows or changes a recipe."""

    methods: Sequence[OneMethod] = ()
    tasks: Sequence[str] = ()
    seeds: Sequence[int | str] = ()
    settings: Mapping[str, object] = {}

    @classmethod
    def of(
        cls,
        methods: object = (),
        tasks: object = (),
        seeds: object = (),
        settings: Mapping[str, object] | None = None,
    ) -> "Asked":
        """Each of the first three may be one value or several."""
        return cls(_listed(methods), _listed(tasks), _listed(seeds), settings or {})


class Planned(NamedTuple):
    """One table's worth of a bench."""

    source: str
    plan: Plan
    asked: Asked  # with what a suite asks of this part
    mark: str = ""  # which tells it from another part of the same name

    @property
    def title(self) -> str:
        return (self.plan.recipe.title or Path(self.source).stem) + self.mark

    @property
    def table_name(self) -> str:
        """After what was asked, so that benches that share a folder keep their own tables."""
        plan, asked = self.plan, self.asked
        choices = [
            *(row.title for row in plan.rows if asked.methods),
            *(task.name for task in plan.tasks if asked.tasks),
            *(["seeds", *map(str, plan.seeds[plan.tasks[0].name])] if asked.seeds else []),
        ]
        return file_name("_".join([Path(self.source).stem + self.mark, *choices]))


def _listed(given: object) -> list[Any]:
    if isinstance(given, Sequence) and not isinstance(given, str):
        return list(given)
    return [] if given is None else [given]


def plan_bench(source: str, data: Path, out: Path, asked: Asked | None = None) -> Plan:
    asked = asked or Asked()
    own = [method for method in asked.methods if not isinstance(method, str)]
    known_methods(own)  # refuses what is no Method
    recipe = read_bench(source)
    names = [m if isinstance(m, str) else m.__name__.lower() for m in asked.methods]
    settings = {key.strip(): value for key, value in asked.settings.items()}
    rows = choose_rows(recipe, names, own)
    reid = _is_reid(recipe, rows[0], settings)
    every_task = list_tasks(recipe, data, reid=reid)
    _check_published(recipe, every_task)
    chosen = choose_tasks(every_task, asked.tasks)
    return make_plan(
        recipe,
        rows,
        locate(chosen, data, reid=reid),
        seeds=choose_seeds([str(seed) for seed in asked.seeds]),
        settings=settings,
        own=own,
        out=out.absolute(),
        has_every_task=len(chosen) == len(every_task),
    )


def _is_reid(recipe: Recipe, row: Row, given: Mapping[str, object]) -> bool:
    """Read before any cell is made, to say how missing data should have been laid out."""
    stated = read_recipe(row.recipe).get("train", {}) if row.recipe else {}
    of_task = recipe.tasks[0].settings if recipe.tasks else {}
    settings = {**recipe.settings, **of_task, **given, **row.settings}
    return bool(settings.get("train.task", stated.get("task")) == "reid")


def plan_suite(
    suite: Suite, data: Path, out: Path, asked: Asked
) -> tuple[list[Planned], list[str]]:
    """Each part's plan, and a sentence for each part whose data set is not there."""
    planned, absent = [], {}
    for part, own in _narrowed(suite, data, asked):
        source, mark = part.bench, _mark(part, suite)
        try:
            planned.append(
                Planned(source, plan_bench(source, data / part.data, out, own), own, mark)
            )
        except MissingData as error:
            absent[Path(source).stem + mark] = str(error)
    if not planned:
        lines = (f"{name}: {cause}" for name, cause in absent.items())
        causes = "".join(f"\n{indent(line, '  ')}" for line in lines)
        raise UserError(f"{data} holds the data set of no part of this bench.{causes}")
    for name, cause in absent.items():
        log.warning(f"{name} is left out. {cause}")
    _check_shared_cells([part.plan for part in planned])
    return planned, [f"{name} was not run, as its data set is missing." for name in absent]


def _mark(part: Part, suite: Suite) -> str:
    """Its place, if another file or other data would otherwise give tables of the same name."""
    name = Path(part.bench).stem.casefold()
    alike = {(p.bench, p.data) for p in suite.parts if Path(p.bench).stem.casefold() == name}
    return f" part {suite.parts.index(part) + 1}" if len(alike) > 1 else ""


def _narrowed(suite: Suite, data: Path, asked: Asked) -> list[tuple[Part, Asked]]:
    """Each part takes the asked rows and tasks that it has, and is dropped if it has none."""
    if not all(isinstance(method, str) for method in asked.methods):
        raise UserError("A method of your own cannot join a bench of several parts. Run one part.")
    recipes = [read_bench(part.bench) for part in suite.parts]
    rows = [choose_rows(r, part.methods, ()) for r, part in zip(recipes, suite.parts, strict=True)]
    tasks = [
        {task.name for task in list_tasks(recipe, data / part.data)} if asked.tasks else set()
        for recipe, part in zip(recipes, suite.parts, strict=True)
    ]
    names = {name for own in rows for row in own for name in (row.title, row.method)}
    wanted_rows = _among([str(method) for method in asked.methods], names, "row or method")
    wanted_tasks = _among(asked.tasks, set().union(*tasks), "task")
    found = []
    for part, own_rows, own_tasks in zip(suite.parts, rows, tasks, strict=True):
        titles = [row.title for row in own_rows if {row.title, row.method} & set(wanted_rows)]
        chosen = [name for name in wanted_tasks if name in own_tasks]
        if (titles or not wanted_rows) and (chosen or not wanted_tasks):
            own = asked._replace(methods=titles or part.methods, tasks=chosen)
            found.append((part, own))
    if not found:
        raise UserError("No part of this bench has both those rows and those tasks.")
    return found


def _among(asked: Sequence[str], known: set[str], kind: str) -> list[str]:
    names = split_names(asked, known)
    if stray := [name for name in names if name not in known]:
        raise UserError(f"No part has the {kind} '{stray[0]}'. {suggest(stray[0], known)}")
    return names


def _check_shared_cells(plans: Sequence[Plan]) -> None:
    """Parts share one folder, so that a run which two of them need is made once."""
    cells: dict[Path, Cell] = {}
    for cell in (cell for plan in plans for cell in plan.cells):
        other = cells.setdefault(cell.folder, cell)
        if other is not cell and other.config() != cell.config():
            raise UserError(
                f"Two parts have the row '{cell.row}' on the task '{cell.task}', with other"
                " settings or data. Rename one of those tasks."
            )


def _check_published(recipe: Recipe, tasks: Sequence[Task]) -> None:
    names = {task.name for task in tasks}
    for figures in recipe.published:
        if stray := sorted(figures.scores.keys() - names):
            raise UserError(
                f"The published '{figures.name}' has a score for '{stray[0]}', which is no task."
                f" {suggest(stray[0], names)}"
            )
