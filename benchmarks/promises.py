"""How often the measured interval and the two guarantees hold, however people label.

python benchmarks/promises.py --data field --seeds 0

Labels come from 60% of each target, and the truth is the rest. The wishes are mild, as these
targets are too small to prove much: 20% error at most, and 80% of the commonest class caught.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from cached import Case, cases, parser_of
from rehearsal import Rehearsal, split
from scale import print_table

from afield._evaluation.copies import completed
from afield._evaluation.review import ReviewConfig

ERROR, RECALL, LABELS, STEP = 0.2, 0.8, 60, 10
ORIGINALS, COPIES, UNFOUND = 40, 15, 0.02


def with_copies(offered: Case, seed: int) -> tuple[Case, list[list[int]]]:
    """As many of them go unfound as do among real images."""
    random = np.random.default_rng(seed)
    rows = random.permutation(len(offered.truths))[:ORIGINALS].repeat(COPIES)
    batch, is_found = offered.only(rows), random.random(len(rows)) > UNFOUND
    noise = 0.2 * offered.target.std(0) * random.standard_normal(batch.target.shape)
    sets = [np.flatnonzero((rows == own) & is_found) for own in np.unique(rows)]
    batch = batch._replace(target=batch.target + noise)
    return batch, completed([own.tolist() for own in sets], batch.target)


def hardest_tenth(team: Rehearsal) -> list[str]:
    """By the model's probability for the true class, which a labeller could not even know."""
    items, card = team.store.population(team.site), team.model.card
    chances = card.probabilities(team.model.logits(team.features.of(items)))
    truths = [card.classes.index(team.truths[item.digest]) for item in items]
    order = chances[range(len(items)), truths].argsort()
    return [items[row].digest for row in order[: len(items) // 10]]


def ways(trained: Rehearsal, offered: Case, rest: Case, seed: int) -> Iterator[tuple[str, dict]]:
    start = trained.branch().arrive("site", offered, seed)
    team, looks = start.branch(), []
    for _ in range(LABELS // STEP):
        looks.append(checks(team.measure(STEP), rest))
    yield "honest labels", looks[-1]
    # Each promise is taken at the first look that makes it, and the interval when it is best.
    stopped = {key: own for look in reversed(looks) for key, own in look.items()}
    best = max(looks, key=lambda look: look.get("low end", 0))
    yield "stopping when it looks good", stopped | {k: best[k] for k in ("interval", "width")}
    yield (
        "half chosen to teach",
        checks(start.branch().teach(LABELS // 2).measure(LABELS // 2), rest),
    )
    yield "the hardest tenth skipped", checks(start.measure(LABELS, hardest_tenth(start)), rest)
    batch, sets = with_copies(offered, seed)
    yield (
        "near copies",
        checks(trained.branch().arrive("site", batch, seed, sets).measure(LABELS), rest),
    )


def checks(team: Rehearsal, rest: Case) -> dict[str, float]:
    """Whether each promise that was made holds."""
    predictions, is_marked = team.predictions(rest)
    card, is_wrong, found = team.model.card, predictions != rest.truths, {}
    if own := card.measured:
        holds = own.low <= 1 - is_wrong.mean() <= own.high
        found |= {"interval": holds, "low end": own.low, "width": own.high - own.low}
    if (guarantee := card.review.guarantee) and guarantee.max_error:
        found["error"] = (is_wrong & ~is_marked).sum() <= ERROR * (~is_marked).sum()
    for name in guarantee.recall if guarantee else ():
        members = rest.truths == card.classes.index(name)
        found["recall"] = (is_wrong & ~is_marked)[members].mean() <= 1 - RECALL + 1e-9
    return found


def report(every: list[Case], draws: int) -> None:
    found = defaultdict(list)
    for case in every:
        trained = Rehearsal(case)
        name = case.source.classes[np.bincount(split(case)[0].truths).argmax()]
        trained.wanted = ReviewConfig(max_error=ERROR, recall={name: RECALL})
        for seed in range(-(-draws // len(every))):
            for way, held in ways(trained, *split(case._replace(seed=seed)), seed):
                found[way].append(held)
    rows = []
    for way, own in found.items():
        made = {key: [o[key] for o in own if key in o] for key in ("interval", "error", "recall")}
        cells = [f"{len(one) - sum(one)} of {len(one)}" for one in made.values()]
        rows.append((way, str(len(own)), *cells, f"{100 * np.mean([o['width'] for o in own]):.0f}"))
    print_table(("broken, of those made", "draws", "interval", "error", "recall", "width"), *rows)


def main() -> None:
    parser = parser_of(__doc__)
    parser.add_argument("--draws", type=int, default=300, help="spread over all the cases")
    options = parser.parse_args()
    report(list(cases(options.recipe, options.data, options.seeds)), options.draws)


if __name__ == "__main__":
    main()
