"""What one batch's features say."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy import special

from afield._arrays import Array
from afield._errors import UserError
from afield._evaluation.drift import FALSE_ALARMS, LEVEL, drift
from afield._evaluation.estimate import despite_labels, estimate_accuracy, verdict_on
from afield._evaluation.review import familiarity
from afield._store.card import SOURCES, Card
from afield._store.model import FittedModel
from afield._store.state import Domain
from afield._tasks.base import Batch
from afield._tasks.classification.decisions import decide

_LEAST_FAMILIAR, _FEWEST_IMAGES = 8, 20
# A few outliers hardly move a batch's mean, so their share has a test of its own.
_USUAL_OUTLIERS, _OUTLIERS_LEVEL = 0.05, 0.01


def judge_batches(
    model: FittedModel, batches: Iterable[Batch], site: str | None, metrics: Mapping[str, Any]
) -> dict[str, Any]:
    """Against all that the model knows, or else against one `site`."""
    known = {name: own for name, own in model.domains.items() if site in (None, name)}
    if not known:
        raise UserError(f"The model has seen too few images of {site} to compare a batch with.")
    names = [SOURCES if name == SOURCES else "target" for name in known]
    return {
        "false_alarm_rate": FALSE_ALARMS,
        "reference": f"site {site}" if site else " and ".join(dict.fromkeys(names)),
        "expected": _by_label(model.card, next(iter(known.values())).densities[0].answers),
        "batches": [
            {"path": own.name, **judge_batch(model, known, own, metrics)} for own in batches
        ],
    }


def judge_batch(
    model: FittedModel, known: Mapping[str, Domain], batch: Batch, metrics: Mapping[str, Any]
) -> dict[str, Any]:
    rows, labels = model.neck.rows(batch.features), model.card.labels
    distinct = np.unique(rows[batch.distinct], axis=0)  # a copy is no more evidence
    head = model.in_use[np.bincount(model.routes(distinct)).argmax()]
    densities = [density for own in known.values() for density in own.densities]
    nearest = min((drift(own, distinct, LEVEL) for own in densities), key=lambda d: d.distance)
    outliers = int((familiarity(known.values(), distinct) < 1).sum())
    are_many = special.bdtrc(outliers - 1, len(distinct), _USUAL_OUTLIERS) < _OUTLIERS_LEVEL
    familiar, predictions = familiarity(known.values(), rows), decide(model, rows).label
    counts, notes = np.bincount(predictions, minlength=len(labels)), []
    if are_many and nearest.distance <= 1:
        notes.append("As a whole it is like the known images, but too many are unfamiliar.")
    if are_few := len(distinct) < _FEWEST_IMAGES:
        notes.append(f"With under {_FEWEST_IMAGES} different images, a shift is hard to tell.")

    card, site = head.card, head.site
    estimate = estimate_accuracy(card, model.state.statistics, distinct, head.logits(distinct))
    if site and site.learnt:
        estimate = despite_labels(estimate)
    measured = metrics.get(card.site, {}).get("measured") or (card.measured and dict(card.measured))
    is_like_it = site and any(drift(d, distinct, LEVEL).distance <= 1 for d in site.densities[:1])
    if measured and is_like_it and not (are_many or are_few):
        figure = {key: measured[key] for key in ("accuracy", "low", "high")}
        estimate = figure | {"doubts": [], "signals": {}}
        notes.append(
            f"The figure is measured on {measured['images']:,} labels of {card.site}, which this"
            " batch is like."
        )
    if 2 * outliers > len(distinct):
        doubt = "Most of the images are like none that the model knows."
        estimate |= {"low": 0.0, "doubts": [*estimate["doubts"], doubt]}
    usual = known[card.site].densities if card.site in known else densities
    return {
        "images": batch.images,
        "site": card.site,
        "status": "shifted" if nearest.distance > 1 or are_many else "same",
        "estimate": estimate,
        "verdict": verdict_on(estimate),
        "p_value": nearest.p_value,
        "distance": nearest.distance,
        "answered": _by_label(card, counts / len(rows)),
        "expected": _by_label(card, usual[0].answers),
        "unfamiliar": float((familiar < 1).mean()),
        "least_familiar": [
            {
                "path": batch.paths[n],
                "label": labels[predictions[n]],
                "familiarity": float(familiar[n]),
            }
            for n in familiar.argsort()[:_LEAST_FAMILIAR]
        ],
        "notes": notes,
    }


def _by_label(card: Card, proportions: Array) -> dict[str, float]:
    """Nothing, if they are from before the model gained a class."""
    fits = len(proportions) == len(card.labels)
    return dict(zip(card.labels, proportions.tolist(), strict=True)) if fits else {}
