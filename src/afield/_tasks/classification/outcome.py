"""Scoring a finished classifier, and writing the lists and arrays that follow from it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from afield._arrays import Array
from afield._console import log
from afield._evaluation.limit import feature_limit
from afield._evaluation.review import UNFAMILIAR, ReviewConfig
from afield._evaluation.routing import with_router
from afield._evaluation.scores import scores_of
from afield._evaluation.verdict import site_verdict, with_verdict
from afield._labels.samples import groups_in
from afield._store import run_folder
from afield._store.dataset import Dataset, Item, label_indices, sample_rows
from afield._store.metrics import Wish
from afield._store.model import FittedModel
from afield._store.outputs import ROLES, Outputs, write_outputs
from afield._store.run_folder import ROWS_TO_LABEL
from afield._tasks.classification.adapter import ClassifierAdapter, StartAt
from afield._tasks.classification.cases import with_labels
from afield._tasks.classification.concluding import SiteOutcome, conclude_site
from afield._tasks.classification.decisions import decide
from afield._tasks.classification.explain import explain
from afield._tasks.classification.measuring import Measured, measure, predicting
from afield._tasks.classification.report.guarantee import sentences
from afield._tasks.lists import write_lists
from afield._tasks.sites import SAMPLE_ROWS, Deployment


def at_each_site(
    deployment: Deployment, start: StartAt, review: ReviewConfig
) -> "ClassifierOutcome":
    model, sites = deployment.model, {}
    for site in deployment.sites:
        adapter = ClassifierAdapter(deployment._replace(model=model), site, start)
        sites[site] = own = conclude_site(adapter, deployment.store, review)
        model = own.model
        for note in own.news:
            log.info(note)
    head = own.head if own.head["notes"] else None
    return ClassifierOutcome(with_router(model), deployment, sites, head, own.wishes)


@dataclass
class ClassifierOutcome:
    model: FittedModel
    deployment: Deployment
    sites: dict[str, SiteOutcome]  # those that were worked on, with the newest last
    head: dict[str, Any] | None
    wishes: list[Wish]

    @property
    def dataset(self) -> Dataset:
        return self.deployment.store.dataset._replace(classes=self.model.card.classes)

    def score(self, folder: Path, about: dict[str, Any]) -> dict[str, Any]:
        model, dataset, (_, features, store) = self.model, self.dataset, self.deployment[:3]
        outputs = {role: self._outputs(getattr(dataset, role)) for role in ROLES}
        features.ranks.on_first(lambda: self._write_lists(folder))
        features.ranks.on_first(lambda: write_outputs(folder / run_folder.OUTPUTS, outputs))
        explain(folder, model, features, *with_labels(model.card, dataset, outputs, store))

        metrics = about | ({"head": self.head} if self.head else {})
        metrics["review"] = {
            "notes": sentences(self.wishes, model.card.site, bool(self.sites)),
            "wishes": [own.model_dump() for own in self.wishes],
        }
        # No score is ever taken on a label that the model learnt from.
        learnt, groups = model.learnt_among(i.digest for i in dataset.target), groups_in(store)
        target = [
            item._replace(label=None if d in learnt else item.label, group=groups.get(d))
            for item, d in ((item, item.digest) for item in dataset.target)
        ]
        for role in ROLES:
            items = target if role == "target" else getattr(dataset, role)
            if any(item.label is not None for item in items):
                metrics[role] = scores_of(model.card, items, *outputs[role][:2])
        kept = model.state.hyperparameters
        if not self.sites:
            metrics["feature_limit"] = feature_limit(kept, None)
            return with_verdict(metrics | {"sites": {}, "guarantee": None})

        pairs = zip(*(own.tolist() for own in outputs["target"][:2]), strict=True)
        known = dict(zip((item.digest for item in dataset.target), pairs, strict=True))
        predict = predicting(model, features, known)
        measured = {site: measure(model, store, [site], predict) for site in self.sites}
        newest, found = self.sites[model.card.site], measured[model.card.site]
        if (
            found
            and found.how != "all"
            and found.scores["images"] > metrics.get("target", {}).get("images", 0)
        ):
            metrics["target"] = found.scores
        metrics["answered"] = self._proportions(outputs["target"].predicted)
        marks = decide(model, model.neck.rows(outputs["target"].features)).review
        metrics["review"] |= {
            "unsure": newest.unsure,
            "unfamiliar": float((marks == UNFAMILIAR).mean()),
            "trade_offs": newest.trade_offs,
        }
        if "adapted" in about:
            metrics["adapted"] = about["adapted"] | {
                "labels": len(store.teaching(model.card.site)),
                "random_labels": newest.measured.scores["images"] if newest.measured else 0,
                "new_classes": model.card.classes[len(self.deployment.model.card.classes) :],
            }
        sites = self._sites(measured)
        metrics["feature_limit"] = feature_limit(kept, sites[model.card.site])
        return with_verdict(metrics | {"sites": sites, "guarantee": self._guarantee()})

    def _sites(self, measured: dict[str, Measured | None]) -> dict[str, Any]:
        found, store = {}, self.deployment.store
        for card, _, state in (own for own in self.model.heads if own.state):
            name, earlier = card.site, self.deployment.earlier.get(card.site, {})
            saved = dict(card.measured, how="cross-validation") if card.measured else None
            if name in self.sites:
                own = measured[name]
                estimate, figure = self.sites[name].estimate, own.figure() if own else saved
            else:
                estimate, figure = earlier.get("estimate"), earlier.get("measured") or saved
            assert state
            labelled, here = store.teaching(name), {item.digest for item in store.population(name)}
            unlearnt = labelled.keys() - self.model.learnt_among(labelled)
            found[name] = site_verdict(estimate, figure, bool(state.learnt)) | {
                "labels": len(state.learnt) + len(unlearnt),
                "unlabelled": len(here - labelled.keys() - store.learnt),
                "guarantee": card.review.guarantee and card.review.guarantee.model_dump(),
            }
        return found

    def _guarantee(self) -> dict[str, Any] | None:
        """Of the newest site that has one."""
        cards = [own.card for own in reversed(self.model.heads)]
        every = (
            {"site": c.site, **c.review.guarantee.model_dump()} for c in cards if c.review.guarantee
        )
        return next(every, None)

    def _outputs(self, items: list[Item]) -> Outputs:
        model, features = self.model, self.deployment.features
        parts = (decide(model, model.neck.rows(own))[:2] for own in features.in_batches(items))
        predicted, confidence = map(np.concatenate, zip(*parts, strict=True))
        rows = sample_rows(items, SAMPLE_ROWS)
        sample = features.of([items[row] for row in rows])
        return Outputs(predicted, confidence, np.array(rows, np.int64), sample)

    def _write_lists(self, folder: Path) -> None:
        wanted = {
            site: (own.strata(), [item.digest for item in own.to_teach(ROWS_TO_LABEL)])
            for site, own in self.sites.items()
            if site in self.dataset.sites
        }
        if wanted:
            write_lists(folder, self.deployment.store, self.dataset, wanted)

    def _proportions(self, predicted: Array) -> dict[str, Any]:
        """Of each label among the target's predictions, and among the sources' labels."""
        labels, classes = self.model.card.labels, self.model.card.classes
        found = np.bincount(predicted, minlength=len(labels)) / len(predicted)
        shares = {name: {"target": own} for name, own in zip(labels, found.tolist(), strict=True)}
        counts = np.bincount(label_indices(self.dataset.train, classes), minlength=len(classes))
        if not self.dataset.train and self.model.state.statistics:
            counts = self.model.state.statistics.counts
        if total := int(counts.sum()):
            for name, count in zip(classes, counts.tolist(), strict=True):
                shares[name]["sources"] = count / total
        return shares
