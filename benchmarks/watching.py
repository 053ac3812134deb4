"""How often `watch` raises an alarm, and `predict` says unfamiliar, when they should and not.

python benchmarks/watching.py --data field

A model is fitted on half of one domain. The other half is more of the same.
"""

from collections import defaultdict
from statistics import fmean

import numpy as np
from cached import Case, cases, model_of, parser_of
from scale import print_table

from afield._arrays import Array
from afield._evaluation.review import familiarity
from afield._heads.base import Source
from afield._store.model import FittedModel
from afield._tasks.base import Batch
from afield._tasks.classification.monitoring import judge_batch

DRAWS = 20


def halves(case: Case) -> tuple[FittedModel, Array]:
    rows, labels, classes = case.source[:3]
    seen, new = np.array_split(np.random.default_rng(case.seed).permutation(len(rows)), 2)
    half = case.only(np.arange(0))._replace(source=Source(rows[seen], labels[seen], classes))
    return model_of(half, half.lda(shrinkage=3))[0], rows[new]


def batch_of(rows: Array) -> Batch:
    return Batch("", [""] * len(rows), rows, len(rows), [*range(len(rows))])


def alarms(model: FittedModel, rows: Array, size: int) -> float:
    batches = (np.random.default_rng(draw).permutation(rows)[:size] for draw in range(DRAWS))
    found = [judge_batch(model, model.domains, batch_of(own), {})["status"] for own in batches]
    return found.count("shifted") / DRAWS


def nonsense(case: Case) -> dict[str, Array]:
    shape = (16, *case.encoder.preprocessing.size, 3)
    noise = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    blank = np.broadcast_to(noise[:, :1, :1], shape).copy()
    blank[0], blank[1] = 0, 255
    images = {"blank": blank, "noise": noise}
    return {name: case.model.neck.rows(case.encoder.encode(own)) for name, own in images.items()}


def main() -> None:
    options = parser_of(__doc__).parse_args()
    every = list(cases(options.recipe, options.data, options.seeds))
    made_up, found = nonsense(every[0]), defaultdict(lambda: defaultdict(list))
    for case in every:
        model, same = halves(case)
        task = case.task.partition(":")[0]
        others = np.concatenate([c.target[:20] for c in every if not c.task.startswith(task)])
        shares = {f"shifted: {n} more of the same": alarms(model, same, n) for n in (20, 50, 100)}
        shares["shifted: 50 from the other domain"] = alarms(model, case.target, 50)
        for name, rows in {
            "its own": same,
            **made_up,
            "other tasks'": others,
        }.items():
            unfamiliar = familiarity(model.domains.values(), rows) < 1
            shares[f"unfamiliar: {name}"] = float(unfamiliar.mean())
        for name, share in shares.items():
            found[name][case.task].append(100 * share)
    rows = []
    for name, by_task in found.items():
        means = sorted((fmean(own), task) for task, own in by_task.items())
        ends = (f"{share:.1f} ({task})" for share, task in (means[0], means[-1]))
        rows.append((name, f"{fmean(share for share, _ in means):.1f}", *ends))
    print_table(("", "mean", "lowest", "highest"), *rows)


if __name__ == "__main__":
    main()
