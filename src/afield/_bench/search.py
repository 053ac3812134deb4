"""Drawing a search's trials, and choosing among them with no target or test label."""

import math
import random
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from afield._bench.cell import Cell
from afield._bench.recipe import Range, Rule, Search
from afield._seeds import derive_seed
from afield._store import run_folder
from afield._store.metrics import read_history


def draw(search: Search, trial: int) -> dict[str, Any]:
    """Trial 0 is the recipe's own settings. More trials or more keys change no earlier draw."""
    return {
        key: _draw_one(dimension, random.Random(derive_seed(search.seed, trial, key)).random())
        for key, dimension in search.space.items()
        if trial
    }


def extremes(search: Search) -> list[tuple[str, Any]]:
    """Every choice and both ends of every range, for checking before anything runs."""
    return [
        (key, value)
        for key, own in search.space.items()
        for value in ((own.low, own.high) if isinstance(own, Range) else own)
    ]


def choose(cells: Sequence[Cell], rule: Rule) -> Cell | None:
    """The best trial of one row, task and seed, once all have finished. The first wins a tie."""
    if any(cell.state != "finished" for cell in cells):
        return None

    task = cells[0].config().task
    sign, key = -1 if task.lower_is_better else 1, task.headline

    def merit(cell: Cell) -> float:
        if rule == "leave-one-source-out":
            folds = [fold for fold in cells if fold.left_out and fold.trial == cell.trial]
            return sign * fmean(fold.scores.get(key) or 0 for fold in folds)
        if rule == "source-validation":
            return sign * float(cell.metrics.get("validation", {}).get(key, 0))
        history = read_history(cell.folder / run_folder.HISTORY)
        # One batch is noisy, so the last tenth of the steps stands for the last step.
        last = history[-max(len(history) // 10, 1) :]
        return -fmean(row.get("task", row["loss"]) for row in last) if last else -math.inf

    return max((cell for cell in cells if not cell.left_out), key=merit)


def _draw_one(dimension: Range | list[Any], share: float) -> Any:
    if not isinstance(dimension, Range):
        return dimension[int(share * len(dimension))]
    whole = isinstance(dimension.low, int) and isinstance(dimension.high, int)
    low, high = dimension.low, dimension.high + whole
    value = low * (high / low) ** share if dimension.log else low + share * (high - low)
    rounded = math.floor(value) if whole else float(f"{value:.3g}")
    return min(max(rounded, dimension.low), dimension.high)
