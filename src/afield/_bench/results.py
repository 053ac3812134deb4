"""Finished cells as means and deviations."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import NamedTuple

from afield._bench import commonest, search
from afield._bench.cell import INCIDENTAL, Cell
from afield._bench.plan import Plan
from afield._bench.recipe import Metric, Published
from afield._config.methods import is_auto, uses_target
from afield._tasks.table import PLAIN_METRICS

Chosen = dict[tuple[str, str, int], Cell]  # by row, task and seed


class Score(NamedTuple):
    """In percent, if it is a share. `found` of the `expected` runs went into it."""

    mean: float | None
    deviation: float | None = None
    found: int = 0
    expected: int = 0


class Line(NamedTuple):
    name: str
    scores: list[Score]  # one a column
    source: str | None = None  # of a published figure


@dataclass(frozen=True)
class Results:
    title: str
    columns: list[str]  # the tasks, and then their mean if there are several
    lines: dict[Metric, list[Line]]
    rows: int  # how many lines are measured; the commonest class and published ones follow
    notes: list[str]
    chosen: Chosen


def collect(plan: Plan, title: str) -> Results:
    chosen = _chosen(plan)
    scores = {key: cell.scores for key, cell in chosen.items()}
    one_a_task = {task: cell for (_, task, _), cell in chosen.items() if plan.recipe.commonest}
    constant = {task: commonest.commonest_scores(cell) for task, cell in one_a_task.items()}
    lines: dict[Metric, list[Line]] = {}
    for metric in plan.metrics:
        values = {
            key: _scale(metric) * own[metric]
            for key, own in scores.items()
            if own.get(metric) is not None
        }
        published = [
            _published(plan, figures)
            for figures in plan.recipe.published
            if (figures.metric or plan.metrics[0]) == metric
        ]
        lines[metric] = [_measured(plan, row.title, values) for row in plan.rows] + [
            line
            for line in (_constant(plan, constant, metric), *published)
            if any(score.mean is not None for score in line.scores)
        ]
    columns = [*plan.seeds, *(["mean"] if len(plan.seeds) > 1 else [])]
    return Results(title, columns, lines, len(plan.rows), _notes(plan, lines), chosen)


def _chosen(plan: Plan) -> Chosen:
    groups = defaultdict(list)
    for cell in plan.cells:
        groups[cell.row, cell.task, cell.seed].append(cell)
    if found := plan.recipe.search:
        return {k: best for k, own in groups.items() if (best := search.choose(own, found.rule))}
    return {key: cell for key, (cell,) in groups.items() if cell.state == "finished"}


def _measured(plan: Plan, row: str, values: dict[tuple[str, str, int], float]) -> Line:
    tasks = [
        {seed: values[row, task, seed] for seed in seeds if (row, task, seed) in values}
        for task, seeds in plan.seeds.items()
    ]
    scores = [
        Score(
            fmean(own.values()) if own else None, _deviation([*own.values()]), len(own), len(all_)
        )
        for own, all_ in zip(tasks, plan.seeds.values(), strict=True)
    ]
    if len(tasks) > 1:
        # A deviation of the mean needs the same seeds on every task.
        shared = tasks[0] if all(own.keys() == tasks[0].keys() for own in tasks) else {}
        overall = Score(
            fmean(fmean(own.values()) for own in tasks) if all(tasks) else None,
            _deviation([fmean(own[seed] for own in tasks) for seed in shared]),
            sum(score.found for score in scores),
            sum(score.expected for score in scores),
        )
        scores.append(overall)
    return Line(row, scores)


def _constant(plan: Plan, by_task: dict[str, dict[str, float]], metric: Metric) -> Line:
    found = [by_task.get(task, {}).get(metric) for task in plan.seeds]
    known = [share for share in found if share is not None]
    if len(found) > 1:
        found.append(fmean(known) if len(known) == len(found) else None)
    name = commonest.NAME if "accuracy" in metric else "constant answer"
    return Line(name, [Score(share and _scale(metric) * share) for share in found])


def _scale(metric: Metric) -> int:
    return 1 if metric in PLAIN_METRICS else 100


def _deviation(values: list[float]) -> float | None:
    return stdev(values) if len(values) > 1 else None


def _published(plan: Plan, figures: Published) -> Line:
    scores = [Score(figures.scores.get(task)) for task in plan.seeds]
    if len(scores) > 1:
        scores.append(Score(figures.mean if plan.has_every_task else None))
    return Line(figures.name, scores, figures.source)


def _learns_from_target(cell: Cell) -> bool:
    config = cell.config()
    return is_auto(config.train.method) or uses_target(config.methods)


def _is_scored_on_target(cell: Cell) -> bool:
    return set(cell.settings["data.test"]) <= set(cell.settings["data.target"])


def _changes(plan: Plan) -> list[str]:
    """Each setting given on top of the recipe that some row took, and the rows that did not."""
    changes = []
    for key, value in plan.settings.items():
        used = {cell.row: cell.settings[key] for cell in plan.cells if key in cell.settings}
        if key not in INCIDENTAL and value in used.values():
            keeping = ", ".join(row for row, own in used.items() if own != value)
            changes.append(f"{key}={value}" + (f" (except {keeping})" if keeping else ""))
    return changes


def _notes(plan: Plan, lines: dict[Metric, list[Line]]) -> list[str]:
    tasks_of = defaultdict(list)
    for task, seeds in plan.seeds.items():
        tasks_of[", ".join(map(str, seeds))].append(task)
    used = "; ".join(
        seeds if len(tasks_of) == 1 else f"{seeds} on {', '.join(tasks)}"
        for seeds, tasks in tasks_of.items()
    )
    unit = "Scores" if PLAIN_METRICS & lines.keys() else "Percent"
    notes = [f"{unit} at the last step: the mean ± the sample deviation over seeds ({used})."]
    every = [line for own in lines.values() for line in own]
    scores = [score for line in every for score in line.scores if score.mean is not None]
    if any(score.found < score.expected for score in scores):
        notes.append("Some runs have no score: (2 of 3) counts those that have one.")
    if changes := _changes(plan):
        notes.append(f"Run with {', '.join(changes)}.")
    if found := plan.recipe.search:
        notes.append(f"For each seed, the best of {found.trials} trials by the rule {found.rule}.")
    given = [cell for cell in plan.cells if cell.settings["data.target"] and not cell.left_out]
    one_a_row = {cell.row: cell for cell in given}
    adapting = [row for row, cell in one_a_row.items() if _learns_from_target(cell)]
    if 0 < len(adapting) < len(plan.rows):
        same = all(_is_scored_on_target(cell) for cell in given if cell.row in adapting)
        images = "scored" if same else "target's"
        notes.append(f"Only these saw the {images} images, without labels: {', '.join(adapting)}.")
    if sources := dict.fromkeys(line.source for line in every if line.source):
        notes.append(f"Published figures were not measured here. From: {'; '.join(sources)}.")
    return notes
