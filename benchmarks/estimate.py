"""The label-free estimate against the truth, with each task left out of the fit of its constants.

python benchmarks/estimate.py field:DATA/field auto-office31:DATA/office31
"""

import argparse
import itertools
from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import NamedTuple
from unittest import mock

from cached import Case, cases, model_of
from scale import print_table

from afield._evaluation import estimate
from afield._store.card import Card

CHOICES = [(near / 50, far / 100) for near in range(8, 24) for far in range(8, 26)]
COVERED = 0.95


class Found(NamedTuple):
    recipe: str
    direction: str
    truth: float
    arguments: tuple[dict[str, float], Card, int]

    @property
    def task(self) -> str:
        return self.direction.partition(":")[0] if ":" in self.direction else self.recipe

    def under(self, near: float, far: float) -> dict:
        with mock.patch.multiple(estimate, _HALF_WIDTH=near, _HALF_WIDTH_AFAR=far):
            own = estimate.estimate_from(*self.arguments)
        return own | {"truth": self.truth, "covers": own["low"] <= self.truth <= own["high"]}


def shown(rows: list[dict]) -> list[dict]:
    return [row for row in rows if estimate.verdict_on(row) != "unknown"]


def constants(runs: list[Found]) -> tuple[float, float]:
    """Of the narrowest intervals that cover enough."""

    def cost(choice: tuple[float, float]) -> tuple[float, float]:
        rows = shown([run.under(*choice) for run in runs])
        lacking = max(COVERED - fmean(row["covers"] for row in rows), 0)
        return lacking, fmean(row["high"] - row["low"] for row in rows)

    return min(CHOICES, key=cost)


def summary(every: list[dict]) -> list[str]:
    """Of the runs that get a figure."""
    if not (rows := shown(every)):
        return [*[""] * 6, str(len(every))]
    shares = (
        fmean(row["truth"] for row in rows),
        fmean(row["accuracy"] for row in rows),
        fmean(abs(row["accuracy"] - row["truth"]) for row in rows),
        fmean(row["high"] - row["low"] for row in rows),
        max(row["low"] - row["truth"] for row in rows),
    )
    covered = f"{sum(row['covers'] for row in rows)} of {len(rows)}"
    return [*(f"{100 * share:.1f}" for share in shares), covered, str(len(every) - len(rows))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="+", metavar="RECIPE:DATA")
    parser.add_argument("--seeds", default="0,1,2")
    options, runs = parser.parse_args(), []
    for recipe, data in (own.split(":", 1) for own in options.sets):
        runs += [found_for(recipe, case) for case in cases(recipe, Path(data), options.seeds)]
    report(runs)


def found_for(recipe: str, case: Case) -> Found:
    model, own = model_of(case, case.lda())
    arguments = own["signals"], model.card, min(len(case.truths), 2000)
    return Found(recipe, case.task, case.accuracy(model.head) / 100, arguments)


def report(runs: list[Found]) -> None:
    without = {t: constants([r for r in runs if r.task != t]) for t in {r.task for r in runs}}
    groups = defaultdict(list)
    for run in runs:
        groups[run.direction].append(run.under(*without[run.task]))
    for run, name in itertools.product(runs, ("left out", "as shipped")):
        shipped = estimate._HALF_WIDTH, estimate._HALF_WIDTH_AFAR
        chosen = without[run.task] if name == "left out" else shipped
        groups[f"{run.recipe}, {name}"].append(run.under(*chosen))
    header = ("", "truth", "estimate", "error", "width", "low over truth", "covered", "unknown")
    print_table(header, *((name, *summary(rows)) for name, rows in groups.items()))
    print(f"Fitted on all: {constants(runs)}. With a task left out: {sorted({*without.values()})}.")


if __name__ == "__main__":
    main()
