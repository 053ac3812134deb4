"""skada's shallow methods beside the default head, on the same features.

pip install skada
python benchmarks/peers.py --data field

Each method ends in the same cross-validated probe.
"""

import warnings
from collections.abc import Callable
from statistics import fmean

import numpy as np
import skada
from cached import Case, cases, over_seeds, parser_of
from scale import print_table
from skew import cuts

from afield._arrays import Array
from afield._heads.base import Source
from afield._heads.probe import Probe

ADAPTERS: dict[str, Callable[[], object]] = {
    "CORAL": skada.CORALAdapter,
    # Its default fails with fewer images than features.
    "Linear optimal transport, 1e-4": lambda: skada.LinearOTMappingAdapter(reg=1e-4),
    "Linear optimal transport, 1e-2": lambda: skada.LinearOTMappingAdapter(reg=1e-2),
    "Optimal transport": skada.OTMappingAdapter,
}


def predictions(name: str, case: Case) -> Array:
    if name not in ADAPTERS:
        return case.lda().linear_.logits(case.target).argmax(1)
    source, rows = case.source, np.vstack([case.source.rows, case.target]).astype(float)
    is_source = np.arange(len(rows)) < len(source.rows)
    labels = np.r_[source.labels, np.full(len(case.target), -1)]
    moved = ADAPTERS[name]().fit_transform(rows, labels, sample_domain=np.where(is_source, 1, -2))
    moved = np.asarray(moved, np.float32)
    probe = Probe().fit(Source(moved[is_source], source.labels, source.classes))
    return probe.linear_.logits(moved[~is_source]).argmax(1)


def scores(name: str, case: Case) -> tuple[float, float]:
    hits = predictions(name, case) == case.truths
    recalls = [hits[case.truths == own].mean() for own in np.unique(case.truths)]
    return 100 * float(hits.mean()), 100 * fmean(recalls)


def main() -> None:
    options, rows = parser_of(__doc__).parse_args(), []
    warnings.simplefilter("ignore")
    every = list(cases(options.recipe, options.data, options.seeds))
    columns = {
        "Whole": every,
        "Two classes": [case for case in every if len(case.source.classes) == 2],
        "9:1": [next(own for name, own in cuts(case) if name == "9:1") for case in every],
    }
    for name in ("afield", *ADAPTERS):
        cells = {}
        for title, of in columns.items():
            accuracy, balanced = zip(*(scores(name, case) for case in of), strict=True)
            cells[title] = f"{over_seeds(accuracy, of)} ({fmean(balanced):.1f})"
        rows.append((name, *cells.values()))
    print_table(("", *columns), *rows)


if __name__ == "__main__":
    main()
