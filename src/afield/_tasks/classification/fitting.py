"""From a classifier's final weights to its calibration and what it keeps of its sources."""

import copy
from functools import partial

import numpy as np

from afield._arrays import Array
from afield._console import log
from afield._evaluation.calibration import fit_temperature, fit_threshold
from afield._evaluation.routing import with_router
from afield._evaluation.thresholds import fit_review
from afield._heads.gaussians import class_statistics
from afield._heads.priors import checked
from afield._labels.store import LabelStore
from afield._settings import OpenSetConfig
from afield._store.card import SOURCES, Tally, UnknownRule
from afield._store.dataset import label_indices, sample_by_class
from afield._store.model import FittedModel
from afield._store.state import AdaptationState
from afield._tasks.base import Fitted
from afield._tasks.classification.adapter import Start, as_trained, proportions
from afield._tasks.classification.outcome import ClassifierOutcome, at_each_site
from afield._tasks.sites import SAMPLE_ROWS, Deployment, at_their_sites
from afield._tasks.sources import state_of_sources


def conclude(fitted: Fitted) -> ClassifierOutcome:
    """From here on, `train` is `adapt` with no labels."""
    plain, features, dataset, head = fitted[:4]
    truths = label_indices(dataset.validation, dataset.classes)

    def validated(model: FittedModel) -> tuple[FittedModel, Array]:
        parts = features.in_batches(dataset.validation)
        logits = np.concatenate([model.logits(model.neck.rows(own)) for own in parts])
        return calibrated(model, logits, truths, fitted.open_set), logits

    def start(model: FittedModel, rows: Array, priors: Array | None) -> Start:
        if not head:
            return as_trained(source, rows, priors, [])
        own = copy.copy(head)
        own.notes_ = list(head.notes_)
        linear = own.adapt(
            rows, priors
        ).linear_  # of the target, only the images' content has a say
        adapted = validated(plain._replace(head=linear))[0]
        return Start(adapted, own.notes_, own.target_priors_, own.for_labels_)

    source, held = validated(plain)
    rule, wishes = fit_review(
        source.card, fitted.review.for_classes(dataset.classes), held, None, truths
    )
    source = source._replace(state=_state(fitted, source)).updated(review=rule)
    dataset, arrivals = at_their_sites(source, features, dataset)
    deployment = Deployment(source, features, LabelStore(dataset), dataset.sites, arrivals)
    if not dataset.sites:
        notes = head.adapt(source.head.weight.T[:0]).notes_ if head else []  # which say so
        for note in notes:
            log.info(note)
        about = {"notes": notes, "target_shares": None} if head else None
        return ClassifierOutcome(source, deployment, {}, about, wishes)
    priors = checked(fitted.priors, dataset.classes, is_open=False)
    deployment.store.priors |= dict.fromkeys(dataset.sites if priors else (), priors)
    outcome = at_each_site(deployment, start, fitted.review)
    adapts = head and (head.needs.target_if_given or head.needs.target_afterwards)
    if adapts and source.card.unknown.kind != "none":
        # Only a target shows what is unknown, so the sources get no head of their own.
        others = tuple(own for own in outcome.model.others if own.card.site != SOURCES)
        outcome.model = with_router(outcome.model._replace(others=others))
    return outcome


def calibrated(
    model: FittedModel, logits: Array, truths: Array, open_set: OpenSetConfig
) -> FittedModel:
    """On the sources' validation images."""
    temperature, rule = fit_temperature(logits, truths), model.card.unknown
    if open_set.enabled and rule.kind == "none":
        threshold = fit_threshold(logits, temperature, open_set.reject)
        rule = UnknownRule(kind="threshold", threshold=threshold)
    hits = int((logits.argmax(1) == truths).sum())
    tally = Tally(images=len(truths), accuracy=hits / len(truths)) if len(truths) else None
    return model.updated(unknown=rule, validation=tally, temperature=temperature)


def _state(fitted: Fitted, model: FittedModel) -> AdaptationState:
    """Of every distinct training image, unless that would take another pass of the backbone."""
    _, features, dataset, head = fitted[:4]
    most = len(dataset.train) if features.are_preloaded else SAMPLE_ROWS
    seen = [dataset.train[row] for row in sample_by_class(dataset.train, most)]
    rows = model.neck.rows(features.of(seen))
    learnt_from = (head and head.learnt_from_) or (rows, label_indices(seen, dataset.classes))
    return state_of_sources(fitted, seen, rows, partial(proportions, model))._replace(
        statistics=class_statistics(*learnt_from, len(dataset.classes)) if seen else None,
        hyperparameters=head.hyperparameters_ if head else {},
    )
