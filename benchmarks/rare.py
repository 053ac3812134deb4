"""Finding and measuring a class that is 5% of its target.

python benchmarks/rare.py --data field

Each target is cut down twice, with another class as the rare one. That leaves it only a few such
images, so the draws that measure its recall are from a large site that repeats the target's images,
with predictions from a head that had learnt 50 labels and not that image.
"""

from collections import defaultdict

import numpy as np
from cached import Case, cases, parser_of
from rehearsal import Rehearsal
from scale import print_table

from afield._evaluation.review import ReviewConfig
from afield._evaluation.scores import weighted_interval
from afield._labels import draws
from afield._store.labels import Draw

SHARE, LABELS, SITE, DRAWS, COUNTS = 0.05, 50, 4000, 6, (100, 200, 400, 800)


def cut(case: Case, rare: int) -> tuple[Case, Case]:
    """The target with that class cut down, and the images of it that were left out."""
    others, own = np.flatnonzero(case.truths != rare), np.flatnonzero(case.truths == rare)
    count = max(round(len(others) * SHARE / (1 - SHARE)), 1)
    own = np.random.default_rng(case.seed).permutation(own)
    return case.only(np.r_[others, own[:count]]), case.only(own[count:])


def widths(team: Rehearsal, rare: int, left_out: Case, seed: int) -> dict[tuple[str, int], list]:
    """Of the recall's interval, and whether it holds the truth."""
    update, card = team.outcome.learnt.update, team.model.card
    is_rare = np.array([team.truths[i.digest] == card.classes[rare] for i in update.items])
    logits = team.outcome.learnt.logits
    rare_logits = np.vstack([logits[is_rare], team.model.logits(left_out.target)])
    recall, random = (rare_logits.argmax(1) == rare).mean(), np.random.default_rng(seed)
    found = defaultdict(list)
    for _ in range(DRAWS):
        is_one = random.random(SITE) < SHARE
        pools = (
            own[random.integers(len(own), size=SITE)] for own in (rare_logits, logits[~is_rare])
        )
        site = np.where(is_one[:, None], *pools)
        row_of = {random.bytes(16).hex(): row for row in range(SITE)}
        lead = site[:, rare] - np.delete(site, rare, 1).max(1)
        for name, strata in {"uniform": {}, "strata": draws.strata_of([*row_of], lead)}.items():
            draw = draws.continued(Draw(), 0, [*row_of], strata)
            for count in COUNTS:
                rows = np.array([row_of[digest] for digest in draw.digests[:count]])
                weights, rows = np.array(draw.weights[:count])[is_one[rows]], rows[is_one[rows]]
                ends = weighted_interval(lead[rows] > 0, weights, np.arange(len(rows)), 1, 0)
                holds = ends["low"] <= recall <= ends["high"]
                found[name, count].append((ends["high"] - ends["low"], holds, len(rows)))
    return found


def report(every: list[Case]) -> None:
    finds, measured = defaultdict(list), defaultdict(list)
    for case in every:
        trained, classes = Rehearsal(case), case.source.classes
        for rare in np.random.default_rng(case.seed).permutation(len(classes))[:2].tolist():
            target, left_out = cut(case, rare)
            total, count = (target.truths == rare).sum(), min(LABELS, len(target.truths))
            for way, recall in {"not named": {}, "named in --recall": {classes[rare]: 0.9}}.items():
                team = trained.branch()
                team.wanted = ReviewConfig(recall=recall)
                labels = team.arrive("site", target, case.seed).teach(LABELS).store.labels.values()
                found = sum(own.label == classes[rare] for own in labels)
                finds[way].append((found, total, count * total / len(target.truths)))
            for key, own in widths(team, rare, left_out, case.seed).items():
                measured[key] += own
    rows = []
    for way, own in finds.items():
        found, total, uniform = np.array(own, float).T
        enough = (found >= np.minimum(4 * uniform, total)).mean()
        times = (f"{one.sum() / uniform.sum():.2f}" for one in (found, total))
        rows.append((way, *times, f"{found.sum() / total.sum():.0%}", f"{enough:.0%}"))
    print_table(
        ("the rare class", "times a uniform draw", "at most", "found", "4 times or all"), *rows
    )
    rows = [
        (name, str(count), *(f"{value:.2f}" for value in np.mean(own, 0)))
        for (name, count), own in sorted(measured.items())
    ]
    print_table(("draw", "labels", "recall's width", "covered", "rare images"), *rows)


def main() -> None:
    options = parser_of(__doc__).parse_args()
    report(list(cases(options.recipe, options.data, options.seeds)))


if __name__ == "__main__":
    main()
