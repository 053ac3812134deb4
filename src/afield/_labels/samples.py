"""Which of a site's labels are a random sample of it, and which images are not independent."""

from collections.abc import Container, Iterable
from typing import NamedTuple

from afield._images.near_copies import first_of_each
from afield._labels.draws import start_of, weights_of
from afield._labels.store import LabelStore
from afield._store.dataset import Item
from afield._store.labels import BY_THE_USER


class Sample(NamedTuple):
    items: list[Item]  # one with no label was skipped
    weights: list[float]
    kind: str  # "all" of the site, afield's "draw", or "stated" to be random

    @property
    def labelled(self) -> int:
        return sum(item.label is not None for item in self.items)

    def only(self, digests: Container[str]) -> "Sample":
        kept = [n for n, item in enumerate(self.items) if item.digest in digests]
        return Sample([self.items[n] for n in kept], [self.weights[n] for n in kept], self.kind)


def sample_at(store: LabelStore, site: str, to_score: bool) -> Sample:
    """Only the labels that were handed over, unless the sample is just `to_score` the model."""
    stored = {
        digest: own
        for digest, own in store.labels.items()
        if own.site == site and (own.teaches or to_score) and own.drawn != "confirmed"
    }
    groups = groups_in(store)

    def labelled(item: Item) -> Item:
        label = (own := stored.get(item.digest)) and own.label
        label = label or (item.label if to_score else None)
        return item._replace(label=label, group=groups.get(item.digest))

    def image(digest: str) -> Item:
        return store.images.get(digest) or Item(stored[digest].path, digest, None, site)

    here, dataset = {item.digest for item in store.population(site)}, store.dataset
    wholes = [[*dataset.earlier, *dataset.target], dataset.target]
    if dataset.is_picked and store.teaching(site):
        wholes.pop()
    for images in wholes:
        every = [labelled(item) for item in images if item.site == site]
        if every and all(item.label for item in every if item.digest in here):
            every = [item for item in every if item.label]
            if any(item.digest in here for item in every):
                return Sample(every, [1.0] * len(every), "all")
    weights = weights_of(start_of(store.order(site), store.reach(site)))
    weights = {d: weight for d, weight in weights.items() if d in here or d in stored}
    kind = "draw" if weights else "stated"
    # Those of a test set that were then handed over may have been picked from it.
    stated = BY_THE_USER if to_score else ("stated",)
    weights = {d: 1.0 for d, own in stored.items() if own.drawn in stated} | weights
    return Sample([labelled(image(digest)) for digest in weights], [*weights.values()], kind)


def groups_in(store: LabelStore, more: Iterable[Item] = ()) -> dict[str, str]:
    """By digest. The target's groups, those that came with labels, and near copies all join."""
    members: dict[str, list[str]] = {}
    of_images = ((own.group, own.digest) for own in (*store.images.values(), *more))
    for group, digest in (*of_images, *((own.group, own.digest) for own in store.labels.values())):
        if group:
            members.setdefault(group, []).append(digest)
    return joined([*members.values(), *(store.dataset.near_copies or ())])


def joined(sets: Iterable[list[str]]) -> dict[str, str]:
    """For each member, one that stands for all the sets that it is chained to."""
    sets = list(sets)
    digests = sorted({digest for own in sets for digest in own})
    number = {digest: n for n, digest in enumerate(digests)}
    pairs = [(number[own[0]], number[digest]) for own in sets for digest in own]
    firsts = first_of_each(len(digests), pairs) if digests else []
    return {digest: digests[first] for digest, first in zip(digests, firsts, strict=True)}
