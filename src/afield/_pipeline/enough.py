"""Leaving out source images that would no longer make a discriminant better.

Their features are nearly all of a large run's time. The sample doubles until doubling gains nothing
on images that it does not hold. Those images then join it.
"""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from afield._arrays import Array, unit_rows
from afield._dataset.roles import Roles
from afield._dataset.splits import items_of
from afield._encoders.features import Features
from afield._heads.gaussians import Gaussians
from afield._heads.tuning import SHRINKAGES
from afield._store.dataset import Item, label_indices, sample_of

_FIRST_SAMPLE, _JUDGES = 8000, 4000
_A_CLASS = 100  # of each source, which always stay, so that no rare class or small source thins out
_WORTHWHILE = 0.003  # of the balanced accuracy


def needless(roles: Roles, digests: Mapping[str, str], features: Features) -> set[str]:
    """The digests of source images to leave out. With fewer than twice enough, there are none."""
    records = (record for record in roles.sources if record.split != "validation")
    items = sample_of(items_of(records, digests), len(digests))
    always, seen = set(), Counter[tuple[str | None, str]]()
    for item in items:
        seen[item.label, item.domain] += 1
        always |= {item.digest} if seen[item.label, item.domain] <= _A_CLASS else set()
    size, classes = max(_FIRST_SAMPLE, len(always)), sorted({str(item.label) for item in items})
    while 2 * (size + _JUDGES) <= len(items):
        used = _readable(items[: size + _JUDGES], features)
        if not _gains(used[:-_JUDGES], used[-_JUDGES:], classes, features):
            return {item.digest for item in items[size + _JUDGES :]} - always
        size *= 2
    return set()


def _readable(items: list[Item], features: Features) -> list[Item]:
    unreadable = features.preload({item.digest: item.path for item in items})
    return [item for item in items if item.digest not in unreadable]


def _gains(sample: list[Item], judges: list[Item], classes: list[str], features: Features) -> bool:
    """Whether all of the sample may be better than half of it, to within a standard error."""

    def arrays(items: Sequence[Item]) -> tuple[Array, Array]:
        return unit_rows(features.of(items)), label_indices(items, classes)

    if len(sample) < len(judges):  # most are unreadable, which the run will say
        return True
    rows, truths = arrays(judges)
    hits = []
    for part in (sample[: len(sample) // 2], sample):
        gaussians = Gaussians.from_rows(*arrays(part), len(classes))
        logits = gaussians.discriminant(SHRINKAGES[-1]).logits(rows)
        hits.append(np.where(gaussians.counts > 0, logits, -np.inf).argmax(1) == truths)
    weights = 1 / np.bincount(truths)[truths]
    gaps = (hits[1].astype(float) - hits[0]) * weights / weights.mean()
    return bool(gaps.mean() + gaps.std() / len(gaps) ** 0.5 > _WORTHWHILE)
