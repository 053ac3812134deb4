"""Which sites a batch's images join, on rows that are drawn around known centres."""

from types import SimpleNamespace

import numpy as np
import pytest

from afield._evaluation.density import fit_density
from afield._store.dataset import Dataset, Item
from afield._store.state import SiteState
from afield._tasks.sites import place

CENTRES = {"north": (0, 0), "south": (15, 0), "beyond south": (15, 10), "near south": (15, 1)}


def placed(counts, seed):
    """How many images each site gains, and whether they have shifted. Both sites have labels."""
    random = np.random.default_rng(seed)

    def around(name, count):
        return random.normal(size=(count, 16)) + np.pad(CENTRES[name], (0, 14))

    sites = {
        name: SiteState([fit_density(around(name, 400), np.empty(0))], labelled=frozenset([1]))
        for name in ("north", "south")
    }
    neck, state = SimpleNamespace(rows=np.asarray), SimpleNamespace(sources=[])
    model = SimpleNamespace(sites=sites, neck=neck, state=state)
    rows = {random.bytes(16).hex(): row for own in counts.items() for row in around(*own)}
    features = SimpleNamespace(of=lambda items: np.stack([rows[item.digest] for item in items]))
    features.in_batches = lambda items: [features.of(items)]
    batch = [Item(digest, digest, None, "batch") for digest in rows]
    arrivals = place(model, features, Dataset.empty([]), {"batch": batch})
    assert sorted(digest for own in arrivals for digest in own.digests) == sorted(rows)
    return {own.site: (len(own.digests), own.has_shifted) for own in arrivals}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("counts", "wanted"),
    [
        ({"north": 300}, {"north": (300, False)}),
        ({"north": 300, "south": 200}, {"north": (300, False), "south": (200, False)}),
        ({"north": 300, "near south": 200}, {"north": (300, False), "south": (200, True)}),
        ({"north": 498, "south": 2}, {"north": (500, False)}),
        ({"beyond south": 200}, {"batch": (200, False)}),
        ({"north": 600, "south": 70, "beyond south": 330}, {"north": (1000, True)}),
    ],
)
def test_only_images_that_are_of_another_site_leave_their_batch(counts, wanted, seed):
    assert placed(counts, seed) == wanted
