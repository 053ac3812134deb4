"""The label-free estimate against the truth: python benchmarks/estimate.py RUN...

Each RUN is a finished closed-set run whose target had labels, such as a bench's cells.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean

from scale import print_table


def summary(runs):
    truths, estimates = (
        [run["target"]["accuracy"] for run in runs],
        [run["estimate"] for run in runs],
    )
    pairs = list(zip(truths, estimates, strict=True))
    shares = (
        fmean(truths),
        fmean(estimate["accuracy"] for estimate in estimates),
        fmean(abs(truth - estimate["accuracy"]) for truth, estimate in pairs),
        fmean(abs(run["target"]["accuracy"] - run["validation"]["accuracy"]) for run in runs),
        fmean(estimate["high"] - estimate["low"] for estimate in estimates),
    )
    covered = sum(estimate["low"] <= truth <= estimate["high"] for truth, estimate in pairs)
    return *(f"{100 * share:.1f}" for share in shares), f"{covered} of {len(runs)}"


def main():
    tasks = defaultdict(list)
    for folder in sys.argv[1:]:
        run = json.loads(Path(folder, "metrics.json").read_text())
        sources, target = (list(run[role]["domains"]) for role in ("validation", "target"))
        tasks[f"{sources[0] if len(sources) == 1 else 'the rest'} to {target[0]}"].append(run)
    tasks["all"] = [run for runs in tasks.values() for run in runs]
    header = ("task", "truth", "estimate", "error", "error of validation", "width", "covered")
    print_table(header, *((name, *summary(runs)) for name, runs in tasks.items()))


if __name__ == "__main__":
    main()
