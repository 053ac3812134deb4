"""Scoring a classifier on labelled images. A random sample of a site becomes that run's verdict."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from afield._console import log
from afield._encoders.features import Features
from afield._errors import RunError, UserError, first_few
from afield._evaluation.estimate import verdict_on
from afield._evaluation.scores import scores_of
from afield._evaluation.thresholds import Labelled
from afield._evaluation.trade_off import how_it_held
from afield._evaluation.verdict import site_verdict, with_verdict
from afield._labels.samples import groups_in, sample_at
from afield._labels.store import LabelStore
from afield._predict.model import Scoring
from afield._predict.predictor import RunPredictor
from afield._store import formats, run_folder
from afield._store.dataset import Item
from afield._store.model import FittedModel
from afield._store.outputs import read_explanations, read_outputs, write_explanations
from afield._tasks.classification.cases import truths_of, with_labels
from afield._tasks.classification.decisions import decide
from afield._tasks.classification.explain import heat_of_cases
from afield._tasks.classification.measuring import Measured, measure, predicting
from afield._tasks.scoring import images_to_score


def evaluate(predictor: RunPredictor, path: str, asked: Scoring) -> dict[str, Any]:
    model, run, given = predictor.model, predictor.folder, images_to_score(predictor, path, asked)
    features, store, items, sites = given.features, given.store, given.items, given.sites
    predict = predicting(model, features, {})
    drawn = measure(model, store, sites, predict) if given.answers_a_draw else None
    given.warn_of_the_chosen(is_left_out=bool(drawn))
    if drawn:
        weights = {
            item.digest: weight
            for site in sites
            for item, weight in zip(*sample_at(store, site, True)[:2], strict=True)
        }
        scores, items = drawn.scores, [item for item in items if item.digest in weights]
    else:
        given.check_left()
        scores, weights = _plain_scores(model, features, store, items, given.table.path), {}
    scores = scores | {
        "random": bool(drawn or asked.random),
        "guarantee": _on_the_guarantee(model, features, items, weights),
        "skipped": given.skipped,
        "training_score": given.is_training_score,
    }
    if asked.is_recorded and (run / run_folder.METRICS).is_file():
        # One site's head on another's images is not how the model does there.
        sites = [site for site in sites if asked.site in (None, site)]
        measured = {site: measure(model, store, [site], predict) for site in sites}
        store.follow_files()
        try:
            _record(run, model, features, store, {k: own for k, own in measured.items() if own})
            if given.has_new_labels and not any(measured.values()):  # too few so far
                with run_folder.locked(run):
                    store.save(run)
        except (UserError, RunError) as error:
            log.warning(f"The run's own figures are not brought up to date. {error}")
    return scores


def _plain_scores(
    model: FittedModel, features: Features, store: LabelStore, items: list[Item], path: str
) -> dict[str, Any]:
    parts = (decide(model, model.neck.rows(own))[:2] for own in features.in_batches(items))
    predicted, confidence = map(np.concatenate, zip(*parts, strict=True))
    groups = groups_in(store, items)
    grouped = [item._replace(group=groups.get(item.digest)) for item in items]
    scores = scores_of(model.card, grouped, predicted, confidence)
    if not scores["images"]:
        raise UserError(
            f"{path} has none of the model's classes. It has"
            f" {first_few(scores['unseen_classes'])}; the model knows"
            f" {first_few(model.card.classes)}."
        )
    return scores


def _on_the_guarantee(
    model: FittedModel, features: Features, items: list[Item], weights: Mapping[str, float]
) -> dict[str, Any] | None:
    """Of the site with one that most of the images go to."""
    cards = [own.card for own in model.in_use]
    truths = truths_of(model.card, items)
    items = [item for item, truth in zip(items, truths, strict=True) if truth is not None]
    if not items or not any(card.review.guarantee for card in cards):
        return None
    rows = model.neck.rows(features.of(items))
    heads = model.routes(rows)
    counts = np.bincount(heads, minlength=len(cards)) * [bool(c.review.guarantee) for c in cards]
    card, there = cards[counts.argmax()], heads == counts.argmax()
    if not counts.any() or not card.review.guarantee:
        return None
    items, found = [items[n] for n in np.flatnonzero(there)], decide(model, rows[there])
    labelled = Labelled(
        found.label,
        np.array(truths_of(card, items)),
        np.array([weights.get(item.digest, 1.0) for item in items]),
        np.unique([item.group or item.digest for item in items], return_inverse=True)[1],
    )
    return {
        "site": card.site,
        **how_it_held(card.review.guarantee, card, labelled, found.review > 0),
    }


def _record(
    run: Path, model: FittedModel, features: Features, store: LabelStore, found: dict[str, Measured]
) -> None:
    """The model is not changed."""
    metrics, dataset, labels = run_folder.read_metrics(run), store.dataset, model.card.labels
    own = {site: one for site, one in found.items() if site in metrics["sites"]}
    if all(
        metrics["sites"][k]["measured"]
        and one.figure().items() <= metrics["sites"][k]["measured"].items()
        for k, one in own.items()
    ):
        return
    learnt = model.learnt_among(store.labels)
    unlearnt = (o for d, o in store.labels.items() if d not in learnt and o.site in own)
    fresh = [Item(o.path, o.digest, None, o.site) for o in unlearnt]
    for digest, (index, sure) in predicting(model, features, {})(fresh).items():
        store.labels[digest] = store.labels[digest]._replace(
            prediction=(labels[index], min(sure, 1))
        )
    for site, measured in own.items():
        before, has_learnt = (
            metrics["sites"][site],
            site in model.sites and model.sites[site].learnt,
        )
        now = site_verdict(before["estimate"], measured.figure(), bool(has_learnt))
        metrics["sites"][site] = (
            before | now | {"labels": max(before["labels"], len(store.teaching(site)))}
        )
        metrics |= {"target": measured.scores} if site in dataset.sites else {}
    outputs = read_outputs(run / run_folder.OUTPUTS, dataset, len(labels))
    with run_folder.locked(run):
        store.save(run)
        if (file := run / run_folder.EXPLANATIONS).exists():  # there are now mistakes to explain
            shown = read_explanations(file, dataset, len(model.card.classes))
            data = with_labels(model.card, dataset, shown.with_their_rows(outputs), store)
            heat = heat_of_cases(model, features, *data)
            write_explanations(file, shown._replace(heat=heat or shown.heat))
        formats.METRICS.write_json(run / run_folder.METRICS, metrics := with_verdict(metrics))
    held, outcome = metrics.get("measured", {}).get("estimate_held"), ""
    if held is False:
        outcome = " The estimate was wrong."
    elif held and verdict_on(metrics["estimate"]) != "unknown":
        outcome = " The estimate agrees with it."
    log.info(f"The metrics and report of {run} now give the measured figure.{outcome}")
