"""Running a bench."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from afield._bench import tables
from afield._bench.cell import run_cells
from afield._bench.checks import check_machine, check_out, check_plan
from afield._bench.cluster import Cluster
from afield._bench.estimate import estimate
from afield._bench.plan import Plan
from afield._bench.planning import Asked, Planned, plan_bench, plan_suite
from afield._bench.recipe import read_suite
from afield._bench.results import Results, collect
from afield._console import duration, log, print_table, printable
from afield._errors import UserError
from afield._files import explaining_write_errors, write_atomically
from afield._pipeline.train import OneMethod
from afield._predict.sources import StrPath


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
    asked = Asked.of(methods, tasks, seeds, settings)
    if suite := read_suite(source):
        planned, left_out = plan_suite(suite, root, folder, asked)
    else:
        planned, left_out = [Planned(source, plan_bench(source, root, folder, asked), asked)], []
    for part in planned:
        check_plan(part.plan)
    found = [_preview(part) if dry_run else _run(part, folder, cluster) for part in planned]
    return Comparison(
        "\n".join([*(own.markdown for own in found), *map(tables.as_paragraph, left_out)]),
        [file for own in found for file in own.files],
        {key: run for own in found for key, run in own.runs.items()},
        {cell: cause for own in found for cell, cause in own.failed.items()},
    )


def _preview(part: Planned) -> Comparison:
    _print_cells(part.plan)
    return _comparison(collect(part.plan, part.title), [], {})


def _run(part: Planned, folder: Path, cluster: Cluster | None) -> Comparison:
    plan, title, name = part.plan, part.title, part.table_name
    left = [cell for cell in plan.cells if cell.state != "finished"]
    check_machine(left, runs_here=not cluster or cluster.kind == "local")
    log.info(f"{len(left):,} of {len(plan.cells):,} cells are left to run.")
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
