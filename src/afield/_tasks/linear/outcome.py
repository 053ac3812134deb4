"""Scoring a finished model of tags or numbers, and writing what follows from it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from afield._encoders.features import Features
from afield._labels.samples import groups_in, sample_at
from afield._labels.store import LabelStore
from afield._predict.predictor import Outputs
from afield._store.dataset import Dataset, Item
from afield._store.model import FittedModel
from afield._store.run_folder import ROWS_TO_LABEL
from afield._store.state import short_checksum
from afield._tasks.linear.adapter import Learnt
from afield._tasks.linear.charts import write_charts
from afield._tasks.linear.measuring import Measured, measured_on, scored
from afield._tasks.linear.scheme import Scheme
from afield._tasks.lists import write_lists
from afield._tasks.sites import Deployment

_LABELS_WANTED = 30


@dataclass
class LinearOutcome:
    scheme: Scheme
    model: FittedModel
    deployment: Deployment
    sites: dict[str, Learnt]  # those that were worked on, with the newest last
    notes: list[str]

    @property
    def dataset(self) -> Dataset:
        return self.deployment.store.dataset._replace(has_classes=False)

    def score(self, folder: Path, about: dict[str, Any]) -> dict[str, Any]:
        scheme, model, (_, features, store) = self.scheme, self.model, self.deployment[:3]
        groups, learnt = groups_in(store), model.learnt_among(store.images)
        found: dict[str, Measured] = {}
        for role in ("validation", "target", "test"):
            items = [
                item._replace(group=groups.get(item.digest, item.group))
                for item in getattr(self.dataset, role)
                if item.label is not None and item.digest not in learnt
            ]
            if items:
                outputs = outputs_of(scheme, model, features, items)
                found[role] = scored(scheme, model.card.classes, items, outputs, "test")
        measured = {
            site: measure(scheme, model, features, store, site, own)
            for site, own in self.sites.items()
        }
        newest = measured.get(model.card.site)
        if newest and ("target" not in found or len(newest.items) > len(found["target"].items)):
            found["target"] = newest
        found = {role: found[role] for role in ("validation", "target", "test") if role in found}

        metrics = about | {role: own.scores for role, own in found.items()}
        metrics |= {
            "head": {"notes": self.notes},
            "sites": self._sites(measured),
            "guarantee": None,
        }
        if "adapted" in about:
            random = sample_at(store, model.card.site, to_score=False).labelled
            counts = {"labels": len(store.teaching(model.card.site)), "random_labels": random}
            metrics["adapted"] = about["adapted"] | counts
        features.ranks.on_first(lambda: self._write(folder, found))
        return with_verdict(metrics, found["test"].figure() if "test" in found else None)

    def _sites(self, measured: dict[str, Measured | None]) -> dict[str, Any]:
        found, store = {}, self.deployment.store
        for name, state in self.model.sites.items():
            figure = self.deployment.earlier.get(name, {}).get("measured")
            if name in measured:
                figure = own.figure() if (own := measured[name]) else None
            labelled, here = store.teaching(name), {item.digest for item in store.population(name)}
            found[name] = site_verdict(figure) | {
                "labels": len(state.learnt | {*map(short_checksum, labelled)}),
                "unlabelled": len(here - labelled.keys() - store.learnt),
            }
        return found

    def _write(self, folder: Path, found: dict[str, Measured]) -> None:
        if found:
            write_charts(folder, self.scheme, self.model.card.classes, *[*found.items()][-1])
        wanted: dict[str, Any] = {
            site: ({}, own.to_teach(self.scheme, ROWS_TO_LABEL))
            for site, own in self.sites.items()
            if site in self.dataset.sites
        }
        if wanted:
            write_lists(folder, self.deployment.store, self.dataset, wanted)


def outputs_of(
    scheme: Scheme, model: FittedModel, features: Features, items: list[Item]
) -> Outputs:
    parts = [scheme.model._outputs(model, own) for own in features.in_batches(items)]
    return {name: np.concatenate([own[name] for own in parts]) for name in parts[0]}


def measure(
    scheme: Scheme,
    model: FittedModel,
    features: Features,
    store: LabelStore,
    site: str,
    folded: Learnt | None = None,
) -> Measured | None:
    """On the site's random sample. A learnt image counts only by its outputs in `folded`."""
    sample, unseen = sample_at(store, site, to_score=True), folded.unseen if folded else {}
    learnt = model.learnt_among(item.digest for item in sample.items)
    gone = features.preload({item.digest: item.path for item in sample.items})
    sample = sample.only({i.digest for i in sample.items} - gone.keys() - (learnt - unseen.keys()))
    outputs = outputs_of(scheme, model, features, sample.items)
    for row, item in enumerate(sample.items):
        for name in outputs if folded and item.digest in learnt else ():
            assert folded
            outputs[name][row] = folded.outputs[name][unseen[item.digest]]
    found = measured_on(scheme, model, sample, outputs)
    if found and folded and any(item.digest in store.teaching() for item in found.items):
        for scores in (found.scores, *found.scores["domains"].values()):
            scores |= {"coverage": None} if "coverage" in scores else {}  # they set the intervals
    return found


def site_verdict(figure: dict[str, Any] | None) -> dict[str, Any]:
    return {"verdict": "measured" if figure else "unknown", "estimate": None, "measured": figure}


def with_verdict(metrics: dict[str, Any], tested: dict[str, Any] | None) -> dict[str, Any]:
    """At the top level: the newest site's or else the test's, and the last group of scores."""
    metrics = {k: v for k, v in metrics.items() if k not in ("measured", "labels_wanted")}
    sites = [*metrics["sites"].values()]
    if figure := sites[-1]["measured"] if sites else tested:
        metrics |= {"verdict": "measured", "measured": figure}
    else:
        wanted = min(_LABELS_WANTED, sites[-1]["unlabelled"] or _LABELS_WANTED) if sites else None
        metrics |= {"verdict": "unknown", "labels_wanted": wanted}
    roles = [role for role in ("validation", "target", "test") if role in metrics]
    return (
        metrics
        | {"scored_on": roles[-1] if roles else None}
        | (metrics[roles[-1]] if roles else {})
    )
