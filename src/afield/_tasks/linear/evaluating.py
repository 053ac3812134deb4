"""Scoring tags or numbers on labelled images. A random sample of a site becomes its verdict."""

from pathlib import Path
from typing import Any

from afield._console import log
from afield._errors import RunError, UserError
from afield._labels.samples import groups_in
from afield._predict.model import Scoring
from afield._predict.predictor import RunPredictor
from afield._store import formats, run_folder
from afield._store.model import FittedModel
from afield._tasks.linear.charts import write_charts
from afield._tasks.linear.measuring import Measured, scored
from afield._tasks.linear.outcome import measure, outputs_of, site_verdict, with_verdict
from afield._tasks.linear.scheme import Scheme
from afield._tasks.scoring import Scored, images_to_score


def evaluate(scheme: Scheme, predictor: RunPredictor, path: str, asked: Scoring) -> dict[str, Any]:
    model, run, given = predictor.model, predictor.folder, images_to_score(predictor, path, asked)
    features, store = given.features, given.store
    # One site's head on another's images is not how the model does there.
    sites = [site for site in given.sites if asked.site in (None, site)]
    measured = {s: own for s in sites if (own := measure(scheme, model, features, store, s))}
    drawn = [*measured.values()] if given.answers_a_draw and len(given.sites) == 1 else []
    given.warn_of_the_chosen(is_left_out=bool(drawn))
    if drawn:
        scores = drawn[0].scores
    else:
        given.check_left()
        groups = groups_in(store, given.items)
        items = [item._replace(group=groups.get(item.digest)) for item in given.items]
        outputs = outputs_of(scheme, model, features, items)
        scores = scored(scheme, model.card.classes, items, outputs, "test").scores
    if asked.is_recorded and (run / run_folder.METRICS).is_file():
        try:
            _record(scheme, run, model, given, measured)
        except (UserError, RunError) as error:
            log.warning(f"The run's own figures are not brought up to date. {error}")
    about = {"skipped": given.skipped, "training_score": given.is_training_score}
    return scores | {"random": bool(drawn or asked.random)} | about


def _record(
    scheme: Scheme, run: Path, model: FittedModel, given: Scored, measured: dict[str, Measured]
) -> None:
    """The model is not changed. A figure gives way only to one of as many images or more."""
    metrics = run_folder.read_metrics(run)
    sites = metrics["sites"]
    better = {
        site: own
        for site, own in measured.items()
        if site in sites
        and own.figure() != sites[site]["measured"]
        and len(own.items) >= (sites[site]["measured"] or {}).get("images", 0)
    }
    if not (better or given.has_new_labels):
        return
    given.store.follow_files()
    with run_folder.locked(run):
        given.store.save(run)
        for site, own in better.items():
            sites[site] |= site_verdict(own.figure())
            metrics["target"] = own.scores
            write_charts(run, scheme, model.card.classes, "target", own)
        if better:
            formats.METRICS.write_json(run / run_folder.METRICS, with_verdict(metrics, None))
            log.info(f"The metrics and report of {run} now give the measured figure.")
