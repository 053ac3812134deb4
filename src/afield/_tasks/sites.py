"""Which site each batch of images belongs to: one that the model knows, or a new one."""

import itertools
import statistics
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from afield._arrays import Array
from afield._encoders.features import Features
from afield._errors import UserError
from afield._evaluation.copies import completed
from afield._evaluation.density import OUTLIERS, fit_density
from afield._evaluation.routing import Match, likely_sites, matching_site, nearest_site
from afield._images.near_copies import near_sets, sketches_of
from afield._labels.samples import joined
from afield._labels.store import LabelStore
from afield._store.card import MOST_SITES, SOURCES
from afield._store.dataset import Dataset, Item
from afield._store.model import FittedModel
from afield._store.state import Density

SAMPLE_ROWS, _ROWS_OF_A_SITE = 2000, 200


class Arrival(NamedTuple):
    """Images that the run had not seen."""

    batch: str
    site: str
    has_shifted: bool  # from the site that they join
    is_a_guess: bool  # which site that is
    items: list[Item]  # in a random order, as `Dataset.to_fit` gives them
    digests: frozenset[str]  # of them all, near copies too
    density: Density | None  # of these images alone, if they are enough


class Deployment(NamedTuple):
    """What `adapt` and `label` hand a task: a saved model, and the sites where it is used."""

    model: FittedModel
    features: Features
    store: LabelStore  # whose `dataset` has the sites' images
    sites: list[str]  # to work on, with the newest last
    arrivals: list[Arrival] = []
    earlier: dict[str, Any] = {}  # what the last run's metrics say of each site


def with_near_copies(
    dataset: Dataset, target: list[Item], features: Features, others: Collection[Item] = ()
) -> Dataset:
    """The sets that it already has stay, as some of their images may have gone."""
    found = near_sets(sketches_of({item.digest: item.path for item in (*others, *target)})[0])
    row_of = {item.digest: row for row, item in enumerate(target)}
    here = [own for one in found if len(own := [row_of[d] for d in one if d in row_of]) > 1]
    if here:
        found += [
            [target[row].digest for row in own] for own in completed(here, features.of(target))
        ]
    sets: dict[str, list[str]] = {}
    for digest, first in joined([*found, *(dataset.near_copies or ())]).items():
        sets.setdefault(first, []).append(digest)
    return dataset._replace(near_copies=[*sets.values()])


def place(
    model: FittedModel,
    features: Features,
    dataset: Dataset,
    batches: Mapping[str, list[Item]],
    labelled: Collection[str] = (),
) -> list[Arrival]:
    """A new site is named after its batch. `labelled` sites have labels that are not yet learnt."""
    known = _KnownSites(model, features, dataset, labelled)
    arrivals = [own for batch, items in batches.items() for own in known.take_in(batch, items)]
    if len(known.densities) >= MOST_SITES:
        raise UserError(
            f"A model holds at most {MOST_SITES - 1} sites. Give some of them in one folder, or"
            " adapt a model for each."
        )
    return arrivals


class _KnownSites:
    """The model's sites, and those that the batches so far have founded."""

    def __init__(
        self, model: FittedModel, features: Features, dataset: Dataset, labelled: Collection[str]
    ) -> None:
        self._model, self._features, self._dataset = model, features, dataset
        self.densities = {name: list(own.densities) for name, own in model.sites.items()}
        self._labelled = {name for name, own in model.sites.items() if own.learnt} | set(labelled)

    def take_in(self, batch: str, items: list[Item]) -> list[Arrival]:
        whole = self._arrival(batch, items, self._labelled)
        if whole.site not in self.densities:
            return [self._admitted(whole)]
        guests = [*self._guests_among(items, whole)] if len(self.densities) > 1 else []
        gone = frozenset[str]().union(*(own.digests for own in guests))
        rest = [item for item in items if item.digest not in gone]
        if not guests or not rest:
            return [whole]
        return [*guests, self._admitted(self._arrival(batch, rest, self._labelled))]

    def _admitted(self, arrival: Arrival) -> Arrival:
        self.densities.setdefault(arrival.site, [arrival.density] if arrival.density else [])
        return arrival

    def _arrival(self, batch: str, items: list[Item], lenient: set[str]) -> Arrival:
        """At a known site, or else at one with a free name."""
        target = [item._replace(site=batch) for item in items]
        to_fit = self._dataset._replace(target=target, earlier=[]).to_fit(batch)
        rows = self._model.neck.rows(self._features.of(to_fit[:SAMPLE_ROWS]))
        density = fit_density(rows, np.empty(0))
        match = matching_site(self.densities, lenient, rows, density)
        match = match or Match(self._free_name(batch), has_shifted=False)
        digests = frozenset(item.digest for item in items)
        return Arrival(batch, **match._asdict(), items=to_fit, digests=digests, density=density)

    def _free_name(self, batch: str) -> str:
        names = itertools.chain([batch], (f"{batch}-{n}" for n in itertools.count(2)))
        taken = {SOURCES, *self.densities, *(item.site for item in self._dataset.earlier)}
        return next(name for name in names if name not in taken)

    def _guests_among(self, items: list[Item], whole: Arrival) -> Iterator[Arrival]:
        """Left in, they would draw their own site's images to a head that never learnt them."""
        rows = map(self._model.neck.rows, self._features.in_batches(items))
        likely = likely_sites(whole.site, self.densities, self._model.state.sources, rows)
        for site, count in Counter(likely).items():
            if site != whole.site and count > OUTLIERS * len(items):  # fewer stray by chance
                theirs = [item for item, own in zip(items, likely, strict=True) if own == site]
                # They were picked for being nearer that site, so it is not lenient with them.
                if (part := self._arrival(whole.batch, theirs, set())).site == site:
                    yield part


def sites_of_labels(
    model: FittedModel, features: Features, store: LabelStore, items: list[Item]
) -> dict[str, str]:
    """By digest, for those images of a table that are in no target.

    They go together to the site that they are nearest to, since sites can overlap. An image that
    cannot be from there goes to its own.
    """

    def readable(items: list[Item]) -> tuple[list[Item], Array]:
        gone = features.preload({item.digest: item.path for item in items})
        kept = [item for item in items if item.digest not in gone]
        return kept, model.neck.rows(features.of(kept))

    sites, every = newest_last([*model.sites, *store.dataset.sites]), [i.digest for i in items]
    if len(sites) == 1:
        return dict.fromkeys(every, sites[0])
    strays, rows = readable([item for item in items if item.digest not in store.images])
    if not strays:
        return dict.fromkeys(every, sites[-1])
    densities = {name: state.densities for name, state in model.sites.items()}
    centres = {name: [own.centre for own in known] for name, known in densities.items()}
    for site in store.dataset.sites:  # which the model may not know yet
        if len(own := readable(store.population(site)[:_ROWS_OF_A_SITE])[1]):
            centres.setdefault(site, []).append(own.mean(0))
            if not densities.get(site):
                densities[site] = [*filter(None, [fit_density(own, np.empty(0))])]
    if not centres:
        return dict.fromkeys(every, sites[-1])
    nearest = nearest_site(centres, rows)
    likely = likely_sites(nearest, densities, model.state.sources, [rows])
    found = {item.digest: site for item, site in zip(strays, likely, strict=True)}
    return dict.fromkeys(every, nearest) | found


def at_their_sites(
    model: FittedModel, features: Features, dataset: Dataset
) -> tuple[Dataset, list[Arrival]]:
    """For `train`, whose target is still named by the paths that were given."""
    if not dataset.target:
        return dataset, []
    dataset = with_near_copies(dataset, dataset.target, features)
    batches = {name: [i for i in dataset.target if i.site == name] for name in dataset.sites}
    arrivals = place(model, features, dataset, {k: own for k, own in batches.items() if own})
    site_of = {(own.batch, digest): own.site for own in arrivals for digest in own.digests}
    target = [item._replace(site=site_of[str(item.site), item.digest]) for item in dataset.target]
    placed = [(name, site_of[name, item.digest]) for name, own in batches.items() for item in own]
    sites, site_of_path = where_they_went(placed, dataset.site_of_path)
    return dataset._replace(target=target, sites=sites, site_of_path=site_of_path), arrivals


def where_they_went(
    images: Sequence[tuple[str, str]], batch_of_path: Mapping[str, str]
) -> tuple[list[str], dict[str, str]]:
    """The sites, and the one that got most of each path. An image comes as its batch and site.

    The newest site is last, and those that got only a lesser part of a batch come first.
    """
    by_batch: dict[str, list[str]] = {}
    for batch, site in images:
        by_batch.setdefault(batch, []).append(site)
    main = {batch: statistics.mode(sites) for batch, sites in by_batch.items()}
    site_of_path = {path: main[batch] for path, batch in batch_of_path.items() if batch in main}
    return newest_last([*(site for _, site in images), *main.values()]), site_of_path


def newest_last(sites: Collection[str]) -> list[str]:
    return [*dict.fromkeys(reversed([*sites]))][::-1]
