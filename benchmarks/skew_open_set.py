"""prototypes on targets of a few known classes, against lda that rejects by a threshold.

python benchmarks/skew_open_set.py auto-office31-open --data office31

Each seed draws its own classes.
"""

from collections import defaultdict
from statistics import fmean

import numpy as np
from cached import Case, cases, parser_of
from scale import print_table

from afield._arrays import Array, softmax
from afield._evaluation.calibration import fit_temperature, fit_threshold
from afield._heads.prototypes import UNKNOWN_OUTPUTS, Prototypes
from afield._linear import Linear
from afield._seeds import derive_seed

DRAWS = 3


def cuts(case: Case, draw: int) -> dict[str, Array]:
    random = np.random.default_rng(derive_seed(case.task, case.seed, draw))
    order = random.permutation(len(case.source.classes))
    known = case.truths < len(order)
    tenth = known & (random.random(len(case.truths)) < 0.1)
    return {
        "all classes": known,
        "one class": case.truths == order[0],
        "three classes": np.isin(case.truths, order[:3]),
        "10:1, half the classes": np.isin(case.truths, order[: len(order) // 2]) | tenth,
        "10:1, one class": (case.truths == order[0]) | tenth,
    }


def ignoring(case: Case) -> tuple[Linear, float, float]:
    """The head, its temperature, and the confidence below which it answers unknown."""
    head = case.lda(rounds=0).linear_
    logits = head.logits(case.held[0])
    temperature = fit_temperature(logits, case.held[1])
    return head, temperature, fit_threshold(logits, temperature, 0.05)


def main() -> None:
    options = parser_of(__doc__).parse_args()
    found = defaultdict(lambda: defaultdict(list))
    for case in cases(options.recipe, options.data, options.seeds):
        plain, temperature, threshold = ignoring(case)
        for name, kept in (cut for draw in range(DRAWS) for cut in cuts(case, draw).items()):
            cut = case.only(kept)
            head = Prototypes(unknown_outputs=UNKNOWN_OUTPUTS).fit(cut.source).adapt(cut.target)
            probabilities = softmax(plain.logits(cut.target) / temperature)
            hits = (probabilities.argmax(1) == cut.truths) & (probabilities.max(1) >= threshold)
            before = 100 * float(hits.mean())
            found[name][case.task].append((before, cut.accuracy(head.linear_) - before))

    rows = []
    for name, by_task in found.items():
        before, gains = zip(*(pair for pairs in by_task.values() for pair in pairs), strict=True)
        worst_task = min(fmean(gain for _, gain in pairs) for pairs in by_task.values())
        figures = (f"{gain:+.1f}" for gain in (fmean(gains), worst_task, min(gains)))
        lost = f"{sum(gain < -2 for gain in gains)} of {len(gains)}"
        rows.append((name, f"{fmean(before):.1f}", *figures, lost))
    print_table(("target", "ignored", "gain", "worst task", "worst draw", "lost over 2"), *rows)


if __name__ == "__main__":
    main()
