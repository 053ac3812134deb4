"""What the two remedies that a run offers are worth.

python benchmarks/asking.py --data field

One is ten labels, on a target that is nine tenths one class. The other is the second backbone,
with 50 labels, on the tasks whose features are the limit. No score is on a labelled image.
"""

from collections import defaultdict
from statistics import fmean

import numpy as np
from cached import Case, cases, over_seeds, parser_of
from rehearsal import Rehearsal, split
from scale import print_table
from skew import cuts

from afield._settings import PHOTO_BACKBONE, TEXT_BACKBONE

LIMITED = ("breast", "cartons", "pcb")


def scores(rehearsal: Rehearsal, rest: Case) -> tuple[float, float]:
    hits = rehearsal.predictions(rest)[0] == rest.truths
    recalls = [hits[rest.truths == own].mean() for own in np.unique(rest.truths)]
    return 100 * float(hits.mean()), 100 * fmean(recalls)


def ten_labels(every: list[Case]) -> None:
    skewed = [cut for case in every for name, cut in cuts(case) if name == "9:1"]
    found = defaultdict(list)
    for cut in skewed:
        offered, rest = split(cut)
        rehearsal = Rehearsal(cut).arrive("target", offered, cut.seed)
        found["None"].append(scores(rehearsal, rest))
        found["Ten random"].append(scores(rehearsal.branch().measure(10), rest))
        found["Ten chosen"].append(scores(rehearsal.teach(10), rest))
    rows = [
        (name, *(over_seeds(list(own), skewed) for own in zip(*both, strict=True)))
        for name, both in found.items()
    ]
    print_table(("Labels, at 9:1", "Accuracy", "Balanced"), *rows)


def with_50_labels(case: Case) -> float:
    offered, rest = split(case)
    return Rehearsal(case).arrive("target", offered, case.seed).teach(50).accuracy(rest)


def main() -> None:
    options = parser_of(__doc__).parse_args()
    ten_labels(every := list(cases(options.recipe, options.data, options.seeds)))
    tasks, rows = tuple({case.task for case in every if case.task.startswith(LIMITED)}), []
    for backbone in (PHOTO_BACKBONE, f"{PHOTO_BACKBONE}+{TEXT_BACKBONE}"):
        own = list(cases(options.recipe, options.data, options.seeds, tasks, backbone))
        found = {id(case): with_50_labels(case) for case in own}
        parts = [[case for case in own if case.task.startswith(name)] for name in (*LIMITED, "")]
        rows.append((backbone, *(over_seeds([found[id(c)] for c in of], of) for of in parts)))
    print_table(("50 chosen labels", *LIMITED, "Mean"), *rows)


if __name__ == "__main__":
    main()
