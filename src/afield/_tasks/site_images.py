"""One site's images as rows, and what the model is to keep of where they lie."""

from collections import Counter

import numpy as np

from afield._arrays import Array
from afield._evaluation.density import fit_density
from afield._evaluation.drift import LEVEL, drift
from afield._evaluation.plain import fit_plain
from afield._heads.base import MOST_TARGET_ROWS
from afield._labels.store import LabelStore
from afield._report.wording import counting
from afield._store.dataset import Item
from afield._store.model import FittedModel
from afield._store.state import Density, SiteState, short_checksum
from afield._tasks.sites import SAMPLE_ROWS, Deployment

_MOST_DENSITIES = 4  # of one site
_MOST_GONE = 0.1  # of its labelled images, without which it can still learn the rest anew


class SiteImages:
    """The base of each task's adapter."""

    def __init__(self, deployment: Deployment, site: str) -> None:
        model, store = deployment.model, deployment.store
        self._features, self.site = deployment.features, site
        self._arrivals = [own for own in deployment.arrivals if own.site == site]
        self.images = self._readable(store.population(site))  # in a random order
        self._sampled = (self.images or self._readable(_taught(store, site)))[:SAMPLE_ROWS]
        self._sample = self._rows_of(model, self._sampled)
        to_fit = self._readable(store.dataset.to_fit(site)[:MOST_TARGET_ROWS]) or self._sampled
        self._to_fit = rows = self._rows_of(model, to_fit)
        self.has_shifted = any(own.has_shifted for own in self._arrivals)
        self.notes = self._on_the_arrivals(model, Counter(own.batch for own in deployment.arrivals))

        known = model.sites.get(site, SiteState())
        plain = known.plain
        if not plain or (self._arrivals and len(rows) >= _images_of(known)):
            plain = fit_plain(model.neck.rows(self._features.plain(len(rows))), rows)
        densities = self._densities(known, rows[:SAMPLE_ROWS])
        self._state = known._replace(densities=densities, plain=plain)

    def _needs_a_head(self, model: FittedModel) -> bool:
        """A site with no labels is fitted again if it has gained images, and most are at hand."""
        if (known := model.sites.get(self.site)) is None:
            return True
        return bool(self._arrivals) and not known.learnt and len(self._to_fit) >= _images_of(known)

    def _labels_in(self, store: LabelStore) -> tuple[dict[str, str], list[str]]:
        """Those that can be learnt, by digest, and a note on any others."""
        labels = {i.digest: str(i.label) for i in self._readable(_taught(store, self.site))}
        gone = len(store.teaching(self.site)) - len(labels)
        note = (
            f"The images of {counting(gone, 'label')} cannot be read, so those are not learnt now."
        )
        return labels, [note] * bool(gone)

    def _beyond_the_sample(self, store: LabelStore) -> list[Item]:
        """The labelled and the skipped images that the sample lacks."""
        sampled = {item.digest for item in self._sampled}
        asked = (store.images[digest] for digest in store.skipped(self.site))
        beyond = {i.digest: i._replace(label=None) for i in (*_taught(store, self.site), *asked)}
        return self._readable([beyond[digest] for digest in sorted(beyond.keys() - sampled)])

    def _rows_of(self, model: FittedModel, items: list[Item]) -> Array:
        return model.neck.rows(self._features.of(items))

    def _readable(self, items: list[Item]) -> list[Item]:
        """An image that has gone still is, if its features are in the cache."""
        gone = self._features.preload({item.digest: item.path for item in items})
        return [item for item in items if item.digest not in gone]

    def _densities(self, known: SiteState, sample: Array) -> list[Density]:
        densities = list(known.densities)
        if len(densities) < 2 and not self.has_shifted and len(sample) >= _images_of(known):
            is_wanted = self._arrivals or not densities
            own = fit_density(sample, np.empty(0)) if is_wanted else None
            return [own] if own else densities
        for arrival in (own for own in self._arrivals if own.has_shifted or not densities):
            densities[:0] = filter(None, [arrival.density])
        return densities[: _MOST_DENSITIES - 1] + densities[_MOST_DENSITIES - 1 :][-1:]

    def _on_the_arrivals(self, model: FittedModel, parts: Counter[str]) -> list[str]:
        notes = []
        for index, arrival in enumerate(self._arrivals):
            batch, site = arrival.batch, arrival.site
            if arrival.is_a_guess and parts[batch] == 1:
                notes.append(
                    f"The images of {batch} join {site}, since there are too few images to tell"
                    " the two apart."
                )
            elif site in model.sites or index:
                some = f"Some images of {batch} ({len(arrival.digests):,})"
                which = some if parts[batch] > 1 else f"The images of {batch}"
                how = "have shifted a little from" if arrival.has_shifted else "are like"
                notes.append(f"{which} {how} those of {site}, and join that site.")
            elif model.sites:
                rows = self._rows_of(model, arrival.items[:SAMPLE_ROWS])
                distance = min(drift(own, rows, LEVEL).distance for own in model.densities)
                notes.append(f"{site} is a new site, at a distance of {distance:.2f}.")
        return notes


def can_learn_anew(site: SiteState, store: LabelStore, labels: set[str]) -> bool:
    """Labels that are not at hand cannot be learnt anew, so a head then keeps them for good."""
    gone = site.labelled - {*map(short_checksum, labels | store.withdrawn)}
    are_on_record = gone <= {*map(short_checksum, store.labels)}
    are_few = are_on_record and len(gone) <= _MOST_GONE * len(site.labelled)
    return not site.labelled or bool(site.before_labels and are_few)


def expecting(model: FittedModel, answers: Array) -> FittedModel:
    """With the answers that `watch` will expect of a batch from its site."""
    if not model.site or not model.site.densities:
        return model
    newest, *others = model.site.densities
    densities = [newest._replace(answers=answers), *others]
    return model._replace(site=model.site._replace(densities=densities))


def _taught(store: LabelStore, site: str) -> list[Item]:
    labels = sorted(store.teaching(site).items())
    return [Item(own.path, digest, own.label, site, own.group) for digest, own in labels]


def _images_of(site: SiteState) -> int:
    """How many its densities were fitted to, at the least."""
    return sum(2 * int(own.moments[0]) for own in site.densities)
