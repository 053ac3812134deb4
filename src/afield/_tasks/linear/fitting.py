"""From the final weights of a model of tags or numbers to its rule and its sites."""

import numpy as np

from afield._arrays import Array
from afield._console import log
from afield._evaluation.routing import with_router
from afield._heads.ridge import Ridge
from afield._labels.store import LabelStore
from afield._store.dataset import Item, sample_of
from afield._tasks.base import Fitted
from afield._tasks.linear.adapter import Adapter
from afield._tasks.linear.outcome import LinearOutcome
from afield._tasks.linear.scheme import Scheme
from afield._tasks.sites import SAMPLE_ROWS, Deployment, at_their_sites
from afield._tasks.sources import state_of_sources


def conclude(scheme: Scheme, fitted: Fitted) -> LinearOutcome:
    """From here on, `train` is `adapt` with no labels."""
    model, features, dataset, head = fitted[:4]

    def rows_of(items: list[Item]) -> Array:
        return np.concatenate([model.neck.rows(own) for own in features.in_batches(items)])

    seen, held = (sample_of(own, SAMPLE_ROWS) for own in (dataset.train, dataset.validation))
    rows = rows_of(seen)
    if isinstance(head, Ridge) and not model.neck.tensors and features.are_preloaded:
        some, scores = head.held_out_
        items, unseen = [dataset.train[row] for row in some], np.ones(len(some), bool)
    else:  # whose features have learnt the training images
        items, scores = [*seen, *held], model.head.logits(np.vstack([rows, rows_of(held)]))
        unseen = np.arange(len(items)) >= len(seen)
    truths = scheme.truths([item.label for item in items], dataset.classes)
    source = scheme.calibrated(model, dataset, scores, truths, unseen)

    def answers(rows: Array) -> Array:
        return scheme.usual(scheme.model._by_one_head(source, rows)) if len(rows) else rows[:, 0]

    source = source._replace(state=state_of_sources(fitted, seen, rows, answers))
    dataset, arrivals = at_their_sites(source, features, dataset)
    deployment = Deployment(source, features, LabelStore(dataset), dataset.sites, arrivals)
    return at_each_site(scheme, deployment, head.notes_ if head else [])


def at_each_site(scheme: Scheme, deployment: Deployment, notes: list[str]) -> LinearOutcome:
    model, sites, notes = deployment.model, {}, list(notes)
    for site in deployment.sites:
        adapter = Adapter(scheme, deployment._replace(model=model), site)
        sites[site] = learnt = adapter.learn(deployment.store)
        model = learnt.model
        notes += [*adapter.notes, *learnt.notes]
    for note in notes:
        log.info(note)
    return LinearOutcome(scheme, with_router(model), deployment, sites, notes)
