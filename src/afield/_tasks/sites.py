"""Which site each batch of images belongs to: one that the model knows, or a new one."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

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
    items: list[Item]  # in a random order, as `Dataset.to_fit` gives them
    has_shifted: bool  # from the site that they join
    is_a_guess: bool  # which site that is
    digests: frozenset[str]  # of them all, near copies too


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
    sites = {name: list(own.densities) for name, own in model.sites.items()}
    with_labels = {name for name, own in model.sites.items() if own.learnt} | set(labelled)

    def arrive(batch: str, every: list[Item], lenient: set[str]) -> tuple[Arrival, list[Density]]:
        """At a known site, or else at one with a free name. The densities are the batch's own."""
        alone = dataset._replace(target=[item._replace(site=batch) for item in every], earlier=[])
        items = alone.to_fit(batch)
        rows = model.neck.rows(features.of(items[:SAMPLE_ROWS]))
        density = fit_density(rows, rows[:0, 0])
        names = itertools.chain([batch], (f"{batch}-{n}" for n in itertools.count(2)))
        taken = {SOURCES, *sites, *(item.site for item in dataset.earlier)}
        new = Match(next(name for name in names if name not in taken), has_shifted=False)
        site, has_shifted, is_a_guess = matching_site(sites, lenient, rows, density) or new
        digests = frozenset(item.digest for item in every)
        arrival = Arrival(batch, site, items, has_shifted, is_a_guess, digests)
        return arrival, [density] if density else []

    def guests_among(every: list[Item], whole: Arrival) -> Iterator[Arrival]:
        """Left in, they would draw their own site's images to a head that never learnt them."""
        likely = [
            site
            for own in features.in_batches(every)
            for site in likely_sites(whole.site, sites, model.state.sources, model.neck.rows(own))
        ]
        for site, count in Counter(likely).items():
            if site != whole.site and count > OUTLIERS * len(every):  # fewer stray by chance
                items = [item for item, own in zip(every, likely, strict=True) if own == site]
                # They were picked for being nearer that site, so it is not lenient with them.
                if (part := arrive(whole.batch, items, set())[0]).site == site:
                    yield part

    arrivals = []
    for batch, every in batches.items():
        arrival, densities = arrive(batch, every, with_labels)
        if arrival.site in sites and len(sites) > 1:
            guests = [*guests_among(every, arrival)]
            gone = frozenset[str]().union(*(own.digests for own in guests))
            if guests and (rest := [item for item in every if item.digest not in gone]):
                arrivals += guests
                arrival, densities = arrive(batch, rest, with_labels)
        sites.setdefault(arrival.site, densities)
        arrivals.append(arrival)
    if len(sites) >= MOST_SITES:
        raise UserError(
            f"A model holds at most {MOST_SITES - 1} sites. Give some of them in one folder, or"
            " adapt a model for each."
        )
    return arrivals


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
                densities[site] = [*filter(None, [fit_density(own, own[:0, 0])])]
    if not centres:
        return dict.fromkeys(every, sites[-1])
    nearest = nearest_site(centres, rows)
    likely = likely_sites(nearest, densities, model.state.sources, rows)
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
    sites = newest_last([own.site for own in arrivals])
    return dataset._replace(target=target, sites=sites), arrivals


def newest_last(sites: Collection[str]) -> list[str]:
    return [*dict.fromkeys(reversed([*sites]))][::-1]
