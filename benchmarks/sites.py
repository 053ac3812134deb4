"""Whether a shipped model keeps what labels taught it, as it meets more images and more sites.

python benchmarks/sites.py --data field

The first site is 60% of a target, with 50 labels, and is scored on images from the rest. A task has
only two domains, so the second site is made in two ways: from half of the source, which the model
then does not train on, and from the target as a camera with a soft lens and a tint would see it.
"""

from collections import defaultdict
from statistics import fmean

import numpy as np
from cached import Case, cases, parser_of
from PIL import Image, ImageFilter
from rehearsal import Rehearsal, split
from scale import print_table

from afield._arrays import Array, batches
from afield._encoders.base import BATCH
from afield._heads.tuning import only_rows
from afield._images.decode import decode

LABELS, MOST_SEEN_AGAIN = 50, 150


def through_another_camera(case: Case) -> Array:
    def changed(path: str) -> Array:
        picture = Image.fromarray(decode(path, case.encoder.preprocessing))
        return (np.asarray(picture.filter(ImageFilter.GaussianBlur(1))) * [1, 0.9, 0.75]).astype(
            "B"
        )

    pixels = np.stack([changed(path) for path in case.paths[:MOST_SEEN_AGAIN]])
    parts = [case.encoder.encode(pixels[part]) for part in batches(len(pixels), BATCH)]
    return case.model.neck.rows(np.concatenate(parts))


def with_second_sites(case: Case, seen_again: Array) -> dict[str, tuple[Case, Case, Case]]:
    """The case, and the second site's images that may be labelled and that only score."""
    is_kept = np.random.default_rng(case.seed).random(len(case.source.labels)) < 0.5
    half = case._replace(target=case.source.rows[~is_kept], truths=case.source.labels[~is_kept])
    # The other camera shows for labelling only what the first does.
    numbered = case._replace(target=np.arange(len(case.truths)))
    parts = (own.target[own.target < len(seen_again)] for own in split(numbered))
    camera = [case._replace(target=seen_again[rows], truths=case.truths[rows]) for rows in parts]
    return {
        "the source's other half": (
            case._replace(source=only_rows(case.source, is_kept)),
            *split(half),
        ),
        "another camera": (case, camera[0], camera[1]),
    }


def figures(case: Case, second: Case, second_rest: Case) -> dict[str, float]:
    offered, rest = split(case)
    more, scored = (
        rest.only(np.arange(0, len(rest.truths), 2)),
        rest.only(np.arange(1, len(rest.truths), 2)),
    )
    first = Rehearsal(case).arrive("first", offered, case.seed).teach(LABELS)
    before, before_on_half = first.accuracy(rest), first.accuracy(scored)
    found = {}
    team = first.branch().ship().arrive("more", more, case.seed)
    found["loss at the first, from more of it"] = before_on_half - team.accuracy(scored)
    team.ship().arrive("second", second, case.seed)
    found["loss at the first, from that and a second site"] = before_on_half - team.accuracy(scored)
    taught = first.branch().ship().arrive("more", more, case.seed).measure(10)
    found["loss at the first, from more of it with 10 labels"] = before_on_half - taught.accuracy(
        scored
    )

    own = Rehearsal(case).arrive("second", second, case.seed)
    both = first.branch().ship().arrive("second", second, case.seed)
    found["gain at the second from the first's labels"] = both.accuracy(second_rest) - own.accuracy(
        second_rest
    )
    apart = before + own.teach(LABELS).accuracy(second_rest)
    together = both.teach(LABELS).accuracy(rest) + both.accuracy(second_rest)
    return found | {"loss of one model for both, against one each": (apart - together) / 2}


def report(every: list[Case], seen_again: dict[str, Array]) -> None:
    found = defaultdict(lambda: defaultdict(list))
    for case in every:
        for kind, sites in with_second_sites(case, seen_again[case.task]).items():
            for name, points in figures(*sites).items():
                found[kind, name][case.task].append(points)
    rows = []
    for (kind, name), by_task in found.items():
        means = sorted((fmean(own), task) for task, own in by_task.items())
        ends = (f"{points:.1f} ({task})" for points, task in (means[0], means[-1]))
        runs = [points for own in by_task.values() for points in own]
        rows.append((kind, name, f"{fmean(runs):.1f}", *ends, f"{max(runs):.1f}"))
    print_table(("second site", "points", "mean", "lowest", "highest", "highest run"), *rows)


def main() -> None:
    options = parser_of(__doc__).parse_args()
    every = list(cases(options.recipe, options.data, options.seeds))
    one_each = {case.task: case for case in every}
    report(every, {task: through_another_camera(case) for task, case in one_each.items()})


if __name__ == "__main__":
    main()
