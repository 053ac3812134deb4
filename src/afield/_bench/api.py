"""Running a bench."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from afield._api import OneMethod, StrPath
from afield._bench import tables
from afield._bench.cell import run_cells
from afield._bench.checks import check_machine, check_out, check_plan
from afield._bench.cluster import Cluster
from afield._bench.estimate import estimate
from afield._bench.names import file_name
from afield._bench.plan import Plan, make_plan
from afield._bench.recipe import Recipe, Task, read_bench
from afield._bench.results import Results, collect
from afield._bench.selection import choose_rows, choose_seeds, choose_tasks
from afield._bench.tasks import list_tasks, locate
from afield._console import duration, log, print_table, printable
from afield._errors import UserError, suggest
from afield._files import explaining_write_errors, write_atomically
from afield._methods.table import known_methods


@dataclass(frozen=True)
class Comparison:
    """What a bench found."""

    markdown: str
    files: list[Path]  # the tables and the plot
    runs: dict[tuple[str, str, int], Path]  # the run behind each row, task and seed
    failed: dict[Path, str]  # why each other cell did not finish

    def __str__(self) -> str:
        return self.markdown


def bench(
    recipe: StrPath,
    *,
    data: StrPath,
    out: StrPath,
    methods: OneMethod | Sequence[OneMethod] = (),
    tasks: str | Sequence[str] = (),
    seeds: int | str | Sequence[int | str] = (),
    settings: Mapping[str, object] | None = None,
    dry_run: bool = False,
    submit: str | None = None,
    job: Mapping[str, object] | None = None,
) -> Comparison:
    """Compare methods by training each on several tasks and seeds, and write tables and a plot.

    A task is a choice of which domains to train on and which to score on. A cell is one run of one
    method, task and seed. The same call again skips the finished cells and resumes the others.

    Args:
        recipe: What to compare, as a TOML file or a built-in name such as "generalize".
        data: The data set's folder, which usually holds <domain>/<class>/<image>.
        out: The folder for the runs and tables. It must be outside `data`.
        methods: The only rows of the recipe to run. A method that has no row gets one, and may be
            a `Method` subclass of your own.
        tasks: The names of the only tasks to run.
        seeds: The seeds for every task, in place of the recipe's.
        settings: Settings for every cell, as {"section.key": value}. This is `--set`.
        dry_run: Whether just to print the cells and their expected time, writing nothing in `out`.
        submit: "slurm" or "local" runs the cells as jobs. It needs the `slurm` extra.
        job: What each such job asks for, as in {"partition": "gpu"}.

    Returns:
        An object that prints as its `markdown` tables. `files` lists the tables and the plot, and
        `runs` maps (row, task, seed) to a run's folder. A cell that fails raises nothing, and
        `failed` maps its folder to the cause. Bad input raises `UserError`.

    Example:
        >>> quick = {"model.backbone": "digits", "train.steps": 5}
        >>> found = afield.bench(
        ...     "generalize", data="photos", out="compare", tasks="lima", seeds=0, settings=quick
        ... )
        >>> sorted(found.runs)
        [('erm', 'lima', 0), ('mixstyle', 'lima', 0), ('neophile', 'lima', 0)]
    """
    if job and not submit:
        raise UserError("--job needs --submit slurm or --submit local.")
    cluster = Cluster(submit, job or {}) if submit else None
    root, folder = (Path(os.path.expanduser(path)) for path in (data, out))
    source = os.path.expanduser(recipe)
    check_out(folder, root)
    plan = plan_bench(source, root, folder, methods, tasks, seeds, settings or {})
    check_plan(plan)
    title = plan.recipe.title or Path(source).stem
    if dry_run:
        _print_cells(plan)
        return _comparison(collect(plan, title), [], {})

    left = [cell for cell in plan.cells if cell.state != "finished"]
    check_machine(left, runs_here=submit != "slurm")
    log.info(f"{len(left):,} of {len(plan.cells):,} cells are left to run.")
    # Named for what was asked, so that benches that share a folder keep their own tables.
    asked = [
        *(row.title for row in plan.rows if methods),
        *(task.name for task in plan.tasks if tasks),
        *(["seeds", *map(str, plan.seeds[plan.tasks[0].name])] if _listed(seeds) else []),
    ]
    name = file_name("_".join([Path(source).stem, *asked]))
    lost: dict[Path, str] = {}
    try:
        if cluster and left:
            lost = cluster.run(left, folder.absolute() / "jobs")
        else:
            run_cells(left)
    except KeyboardInterrupt:
        _write(plan, title, folder / "tables", name)
        log.info("Stopped. The same command goes on from here.")
        raise
    failed = {
        cell.folder: cell.record.get("error") or lost.get(cell.folder, "It did not finish.")
        for cell in left
        if cell.state != "finished"
    }
    return _comparison(*_write(plan, title, folder / "tables", name), failed)


def plan_bench(
    source: str,
    data: Path,
    out: Path,
    methods: OneMethod | Sequence[OneMethod] = (),
    tasks: str | Sequence[str] = (),
    seeds: int | str | Sequence[int | str] = (),
    settings: Mapping[str, object] | None = None,
) -> Plan:
    own = [method for method in _listed(methods) if not isinstance(method, str)]
    known_methods(own)  # refuses what is no Method
    recipe = read_bench(source)
    names = [m if isinstance(m, str) else m.__name__.lower() for m in _listed(methods)]
    rows, every_task = choose_rows(recipe, names, own), list_tasks(recipe, data)
    _check_published(recipe, every_task)
    chosen = choose_tasks(every_task, _listed(tasks))
    return make_plan(
        recipe,
        rows,
        locate(chosen, data),
        seeds=choose_seeds([str(seed) for seed in _listed(seeds)]),
        settings={key.strip(): value for key, value in (settings or {}).items()},
        own=own,
        out=out.absolute(),
        has_every_task=len(chosen) == len(every_task),
    )


def _listed(given: object) -> list[Any]:
    if isinstance(given, Sequence) and not isinstance(given, str):
        return list(given)
    return [] if given is None else [given]


def _check_published(recipe: Recipe, tasks: Sequence[Task]) -> None:
    names = {task.name for task in tasks}
    for figures in recipe.published:
        if stray := sorted(figures.scores.keys() - names):
            raise UserError(
                f"The published '{figures.name}' has a score for '{stray[0]}', which is no task."
                f" {suggest(stray[0], names)}"
            )


def _print_cells(plan: Plan) -> None:
    states = {"new": "to run", "broken": "to resume", "finished": "finished"}
    expected = estimate(plan.cells)
    times = {folder: duration(seconds) for folder, seconds in expected.seconds.items()}
    print_table(
        ("row", "task", "run", "state", "expected"),
        [(c.row, c.task, c.variant, states[c.state], times.get(c.folder, "")) for c in plan.cells],
        left=4,
    )
    print(f"\n{printable(expected.text)}")


def _write(plan: Plan, title: str, folder: Path, name: str) -> tuple[Results, list[Path]]:
    from afield._bench.plot import as_png

    with explaining_write_errors(folder):
        folder.mkdir(parents=True, exist_ok=True)
    # Read under the lock too, so that older results never replace newer ones.
    with FileLock(folder / ".lock"):
        results = collect(plan, title)
        contents: dict[str, str | bytes] = {
            "md": tables.as_markdown(results),
            "csv": tables.as_csv(results),
            "tex": tables.as_latex(results),
            "png": as_png(results, plan.rows),
        }
        if plan.recipe.search:
            contents["trials.csv"] = tables.trials_as_csv(results, plan.recipe.search)
        files = {folder / f"{name}.{suffix}": content for suffix, content in contents.items()}
        for file, content in files.items():
            write_atomically(file, content)
    return results, list(files)


def _comparison(results: Results, files: list[Path], failed: dict[Path, str]) -> Comparison:
    runs = {key: cell.folder for key, cell in results.chosen.items()}
    return Comparison(tables.as_markdown(results), files, runs, failed)
