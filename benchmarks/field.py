"""The default head on each real shift, beside what a careful user would otherwise do.

python benchmarks/field.py --data field
"""

from collections import defaultdict
from statistics import fmean, stdev

import numpy as np
from cached import Case, cases, parser_of
from scale import print_table

from afield._heads.probe import Probe
from afield._linear import Linear


def scores(case: Case, head: Linear) -> tuple[float, float]:
    hits = head.logits(case.target).argmax(1) == case.truths
    recalls = [hits[case.truths == own].mean() for own in np.unique(case.truths)]
    return 100 * float(hits.mean()), 100 * fmean(recalls)


def cell(seeds: np.ndarray) -> str:
    accuracies, balanced = seeds.T.tolist()
    spread = f" ± {stdev(accuracies):.1f}" if len(accuracies) > 1 else ""
    return f"{fmean(accuracies):.1f}{spread} ({fmean(balanced):.1f})"


def report(every: list[Case]) -> None:
    found, commonest = defaultdict(list), {}
    for case in every:
        heads = case.lda(), case.lda(rounds=0), Probe().fit(case.source)
        found[case.task].append([scores(case, head.linear_) for head in heads])
        commonest[case.task] = 100 * np.bincount(case.truths).max() / len(case.truths)
    table = {task: np.array(own) for task, own in found.items()}  # seeds, heads, the two scores
    table["Mean"], commonest["Mean"] = np.mean([*table.values()], 0), fmean(commonest.values())
    rows = [
        (task, *map(cell, own.swapaxes(0, 1)), f"{commonest[task]:.1f}")
        for task, own in table.items()
    ]
    print_table(("Direction", "`auto`", "The target ignored", "Probe", "Commonest class"), *rows)


def main() -> None:
    options = parser_of(__doc__).parse_args()
    report(list(cases(options.recipe, options.data, options.seeds)))


if __name__ == "__main__":
    main()
