"""Scoring a classifier on labelled images. A random sample of a site becomes that run's verdict."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from afield._console import log
from afield._encoders.cache import FeatureCache
from afield._encoders.features import Features
from afield._errors import RunError, UserError, first_few
from afield._evaluation.estimate import verdict_on
from afield._evaluation.scores import scores_of
from afield._evaluation.thresholds import Labelled
from afield._evaluation.trade_off import how_it_held
from afield._evaluation.verdict import site_verdict, with_verdict
from afield._images.forms import reading_notes
from afield._labels.reading import LabelTable
from afield._labels.samples import groups_in, sample_at
from afield._labels.store import LabelStore
from afield._labels.tables import given_table
from afield._predict.model import Scoring
from afield._predict.predictor import RunPredictor
from afield._ranks import Ranks
from afield._readers.moved import load_dataset
from afield._store import formats, run_folder
from afield._store.dataset import Dataset, Item
from afield._store.labels import BY_THE_USER, Drawn
from afield._store.model import FittedModel
from afield._store.outputs import read_explanations, read_outputs, write_explanations
from afield._tasks.classification.cases import truths_of, with_labels
from afield._tasks.classification.decisions import decide
from afield._tasks.classification.explain import heat_of_cases
from afield._tasks.classification.measuring import Measured, measure, predicting
from afield._tasks.sites import site_of_labels

_HOW_TO_LABEL = "Give class folders, or fill in a CSV's label column."


def evaluate(predictor: RunPredictor, path: str, asked: Scoring) -> dict[str, Any]:
    model, run = predictor.model, predictor.folder
    features = Features(predictor.encoder, Ranks(), FeatureCache.if_filled(predictor.encoder))
    store = _store_of(run, model, asked)
    table, origin = given_table(path, asked.root, asked.columns, model.card.classes, store, True)
    for note in table.notes:
        log.warning(note)
    items = [item for item in table.items if item.label is not None]
    if not items and not table.unreadable:
        raise UserError(
            f"{table.path} has no labels to score against. {table.hint or _HOW_TO_LABEL}"
            " Use afield predict for unlabelled images."
        )
    known = store.teaching().keys()
    sites, answers = _take_in(model, features, store, table, origin, asked)
    learnt = model.learnt_among(item.digest for item in items)
    items, skipped = [item for item in items if item.digest not in learnt], dict(table.unreadable)
    for note in reading_notes([item.path for item in items], predictor.decoding, "the input"):
        log.warning(note)
    gone = features.preload({item.digest: item.path for item in items})
    skipped |= {item.path: gone[item.digest] for item in items if item.digest in gone}
    skipped = {table.as_given.get(file, file): reason for file, reason in skipped.items()}
    for file, reason in skipped.items():
        log.warning(f"Skipping {file}: {reason}.")
    items = [item for item in items if item.digest not in gone]

    predict = predicting(model, features, {})
    drawn = measure(model, store, sites, predict) if answers else None
    _warn_of_the_chosen(store, table.items, is_left_out=bool(drawn))
    if drawn:
        weights = {
            item.digest: weight
            for site in sites
            for item, weight in zip(*sample_at(store, site, True)[:2], strict=True)
        }
        scores, items = drawn.scores, [item for item in items if item.digest in weights]
    else:
        _check_left(items, learnt, table.path, origin is not None and not table.is_the_list, store)
        scores, weights = _plain_scores(model, features, store, items, table.path), {}
    scores = scores | {
        "random": bool(drawn or asked.random),
        "guarantee": _on_the_guarantee(model, features, items, weights),
        "skipped": skipped,
    }
    if asked.is_recorded and (run / run_folder.METRICS).is_file():
        # One site's head on another's images is not how the model does there.
        sites = [site for site in sites if asked.site in (None, site)]
        measured = {site: measure(model, store, [site], predict) for site in sites}
        store.follow_files()
        try:
            _record(run, model, features, store, {k: own for k, own in measured.items() if own})
            if store.teaching().keys() - known and not any(measured.values()):  # too few so far
                with run_folder.locked(run):
                    store.save(run)
        except (UserError, RunError) as error:
            log.warning(f"The run's own figures are not brought up to date. {error}")
    return scores


def _store_of(run: Path, model: FittedModel, asked: Scoring) -> LabelStore:
    if (run / run_folder.IMAGES).is_file():
        try:
            dataset = load_dataset(run / run_folder.IMAGES)
            return LabelStore.open(run, dataset, model.card.labels)
        except UserError as error:
            log.warning(f"The run's own labels are left aside. {error}")
    return LabelStore(Dataset.empty(model.card.classes))


def _take_in(
    model: FittedModel,
    features: Features,
    store: LabelStore,
    table: LabelTable,
    origin: LabelStore | None,
    asked: Scoring,
) -> tuple[list[str], bool]:
    """Returns the sites that the labels may measure, and whether they answer a random draw."""
    if not store.dataset.sites:
        return [], False
    if origin:
        store.adopt_draws(origin)
    own = [item for item in table.items if asked.random or item.digest in store.images]
    site = site_of_labels(model, features, store, own)
    drawn: Drawn = "tested" if asked.random else "given"
    answers = store.add(table._replace(items=own), site, drawn, teaches=False)
    labels = [store.labels[i.digest] for i in own if i.label is not None]
    is_drawn = bool(answers) or (origin is not None and any(o.drawn == "random" for o in labels))

    def is_measured_by_it(site: str) -> bool:
        kinds = {own.drawn for own in labels if own.site == site}
        is_whole = sample_at(store, site, to_score=True).kind == "all"
        return is_whole or bool(kinds & {*BY_THE_USER}) or (is_drawn and "random" in kinds)

    return [*filter(is_measured_by_it, dict.fromkeys(own.site for own in labels))], is_drawn


def _warn_of_the_chosen(store: LabelStore, items: list[Item], is_left_out: bool) -> None:
    labels = (store.labels.get(item.digest) for item in items if item.label is not None)
    if chosen := sum(own is not None and own.drawn == "chosen" for own in labels):
        outcome = "They are left out." if is_left_out else f"Measure with {run_folder.TO_LABEL}."
        log.warning(
            f"{chosen:,} of these images were chosen to teach, so they are harder than most and do"
            f" not measure the target. {outcome}"
        )


def _check_left(
    items: list[Item], learnt: set[str], path: str, is_a_runs: bool, store: LabelStore
) -> None:
    if learnt and not items:
        raise UserError(
            f"The model learnt from the label of every image in {path}, so they cannot score"
            " it. Its report has a figure by cross-validation, if the images were random."
        )
    if not items:
        raise UserError(f"None of the images in {path} can be read.")
    kinds = {store.labels[item.digest].drawn for item in items if item.digest in store.labels}
    if is_a_runs and Path(path).name == run_folder.LABELS and "chosen" in kinds:
        raise UserError(
            f"{path} holds images that were chosen to teach, and under ten random ones, so its"
            f" score would be too low. Label more with afield label, or in {run_folder.TO_LABEL}."
        )
    if learnt:
        log.warning(f"Left out, as the model learnt from their labels: {len(learnt):,} images.")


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
