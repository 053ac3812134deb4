"""What target labels gain, by how they are chosen.

python benchmarks/teaching.py --data field --plot labels.png

The model is adapted to 60% of each target, from which all labels come, and scored on the rest.
"""

from collections import defaultdict
from pathlib import Path
from statistics import fmean

import numpy as np
from cached import FIRST_TASKS, Case, cases, over_seeds, parser_of
from matplotlib.figure import Figure
from rehearsal import Rehearsal, split
from scale import print_table

from afield._heads.base import Source
from afield._heads.probe import Probe

COUNTS = (0, 10, 20, 30, 50, 100)
ROUNDS, ONE_LIST, ALONE = (
    "chosen, in rounds of 10",
    "chosen, from one list",
    "random, with no source",
)
Scores = dict[tuple[str, int], list[float]]


def alone(offered: Case, rest: Case, count: int) -> float:
    """A probe on so many random labels."""
    only = Source(offered.target[:count], offered.truths[:count], offered.source.classes)
    if len({*only.labels}) == 1:
        return 100 * float((rest.truths == only.labels[0]).mean())
    return rest.accuracy(Probe(Probe.Config(penalty=1.0)).fit(only).linear_)


def curves(case: Case) -> dict[tuple[str, int], float]:
    offered, rest = split(case)
    start = Rehearsal(case).arrive("target", offered, case.seed)
    found, rounds, random = {(ROUNDS, 0): start.accuracy(rest)}, start.branch(), start.branch()
    for step, count in zip(np.diff(COUNTS).tolist(), COUNTS[1:], strict=True):
        found[ROUNDS, count] = rounds.teach(step).accuracy(rest)
        found[ONE_LIST, count] = start.branch().teach(count, count).accuracy(rest)
        found["random", count] = random.measure(step).accuracy(rest)
        found[ALONE, count] = alone(offered, rest, count)
    return found


def plot(scores: Scores, file: Path) -> None:
    axes = (figure := Figure((6, 3.8), layout="constrained")).subplots()
    for name in dict.fromkeys(name for name, _ in scores):
        counts = [count for own, count in scores if own == name]
        axes.plot(counts, [fmean(scores[name, n]) for n in counts], marker=".", label=name)
    axes.set(xlabel="target labels", ylabel="accuracy on other target images, %")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(file, dpi=100)


def report(every: list[Case]) -> Scores:
    scores: Scores = defaultdict(list)
    for case in every:
        for key, accuracy in curves(case).items():
            scores[key].append(accuracy)
    for title, tasks in (("all tasks", ("",)), ("the first seven", FIRST_TASKS)):
        kept = [n for n, case in enumerate(every) if case.task.startswith(tasks)]
        cells = {
            key: over_seeds([own[n] for n in kept], [every[n] for n in kept])
            for key, own in scores.items()
            if kept
        }
        names = dict.fromkeys(name for name, _ in cells)
        rows = [(name, *(cells.get((name, n), "") for n in COUNTS)) for name in names]
        print_table((title, *map(str, COUNTS)), *rows)
    by_task = defaultdict(list)
    for case, after, before in zip(every, scores[ROUNDS, 50], scores[ROUNDS, 0], strict=True):
        by_task[case.task].append((after - before, after))
    gain, lowest = (min((fmean(p[n] for p in v), k) for k, v in by_task.items()) for n in (0, 1))
    print(f"50 {ROUNDS}: the least gain is {gain[0]:.1f} ({gain[1]}),", end=" ")
    print(f"and the lowest accuracy {lowest[0]:.1f} ({lowest[1]}).")
    return scores


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--plot", type=Path)
    options = parser.parse_args()
    scores = report(list(cases(options.recipe, options.data, options.seeds)))
    if options.plot:
        plot(scores, options.plot)


if __name__ == "__main__":
    main()
