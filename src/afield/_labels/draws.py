"""The random draw of a site's images, which alone may measure a model or guarantee anything.

The images are walked in the order of their checksums, which is random. Where a class is rare, the
walk takes every image of the stratum that is likeliest to be of it, and a third of the others. Each
is weighed back, and any start of the walk is a sample of the site. So is one whose strata changed
on the way, as a model that has learnt more then draws only the images that are still to come.
"""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from scipy import special

from afield._arrays import Array
from afield._store.labels import Draw

_OVERSAMPLING, _STRATUM = 3, 0.2
_BY_CHANCE = 1e-4  # that labels which were picked otherwise pass for a start of the draw
_FEWEST_IN_ORDER = 8  # 8! is over 1 / _BY_CHANCE


def strata_of(digests: Sequence[str], scores: Array) -> dict[str, bool]:
    """Whether each image is among those that score highest for the rare class."""
    return dict(zip(digests, (scores > np.quantile(scores, 1 - _STRATUM)).tolist(), strict=True))


def by_strata(labels: int) -> int:
    """How many labels of a draw by strata weigh as much as so many of a plain one."""
    return math.ceil(labels * (1 + (_OVERSAMPLING - 1) * _STRATUM))


def continued(draw: Draw, kept: int, images: Sequence[str], strata: Mapping[str, bool]) -> Draw:
    """The first `kept` stay, and all other `images` follow. One with no stratum is simply taken."""
    digests, weights = draw.digests[:kept], draw.weights[:kept]
    rest, first_pass = sorted(set(images) - set(digests)), draw.first_pass
    if kept <= first_pass:
        last = max(digests, default="")
        taken = [d for d in rest if d > last and (strata.get(d, True) or _is_in_the_third(d))]
        weights = weights + [1 / _OVERSAMPLING if strata.get(d) else 1.0 for d in taken]
        digests, rest = digests + taken, sorted(set(rest) - set(taken))
        first_pass = len(digests)
    return Draw(digests + rest, weights + [1.0] * len(rest), first_pass)


def start_of(draw: Draw, count: int) -> Draw:
    return Draw(draw.digests[:count], draw.weights[:count], min(draw.first_pass, count))


def weights_of(draw: Draw) -> dict[str, float]:
    """Where the second pass has been, no image is left out, and so all weigh alike."""
    filled = max(draw.digests[draw.first_pass :], default="")
    pairs = zip(draw.digests, draw.weights, strict=True)
    return {digest: 1.0 if digest <= filled else weight for digest, weight in pairs}


def answers_among(order: Sequence[str], labelled: Sequence[str], is_the_list: bool) -> list[str]:
    """Those of a table's labelled images that answer this order from its start, with any skips.

    They end where the labels thin out. A table that is not the run's own list must show, by the
    order of its rows or by how its labels crowd at the start, that it follows the draw.
    """
    place = {digest: n for n, digest in enumerate(order)}
    places = [place[digest] for digest in labelled if digest in place]
    if not places:
        return []
    is_the_list |= len(places) >= _FEWEST_IN_ORDER and places == sorted(places)
    ends, counts, total = np.sort(places) + 1, np.arange(1, len(places) + 1), len(places)
    # A list that was filled to its end has no unlabelled rest to stand out from, so it gets one.
    size = 2 * len(order) + 100 if is_the_list else len(order)
    chances = _log_ways(ends, counts) + _log_ways(size - ends, total - counts)
    chances = np.where(counts * size > total * ends, chances - _log_ways(size, total), 0)
    best = int(chances.argmin())
    if not is_the_list and chances[best] > np.log(_BY_CHANCE):
        return []
    return [order[end - 1] for end in ends[: best + 1]]


def draw_behind(labelled: Sequence[str], images: Collection[str]) -> Draw:
    """For a list from a run that is not at hand.

    If that run drew by strata, the third that it took whatever their stratum are a plain sample.
    """
    thirds = sum(map(_is_in_the_third, labelled))
    by_strata = special.bdtrc(thirds - 1, len(labelled), 1 / _OVERSAMPLING) < 0.01
    rises = sum(a < b for a, b in itertools.pairwise(labelled)) >= len(labelled) - 2
    return continued(
        Draw(), 0, [*images], dict.fromkeys(images if by_strata and rises else (), False)
    )


def _is_in_the_third(digest: str) -> bool:
    """By digits that neither the order nor the choice among near copies rests on."""
    return int(digest[12:20], 16) % _OVERSAMPLING == 0


def _log_ways(count: Array | int, taken: Array | int) -> Array:
    rest = np.subtract(count, taken)
    return np.asarray(-special.betaln(np.add(taken, 1), rest + 1) - np.log1p(count))
