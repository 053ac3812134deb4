"""Whether a batch of images is like those that a model knows, whatever its task."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from afield._arrays import Array
from afield._errors import UserError
from afield._evaluation.drift import FALSE_ALARMS, LEVEL, drift
from afield._evaluation.review import familiarity
from afield._store.card import SOURCES
from afield._store.model import FittedModel
from afield._store.state import Domain
from afield._tasks.base import Batch

_LEAST_FAMILIAR, _FEWEST_IMAGES = 8, 20
# A few outliers hardly move a batch's mean, so their share has a test of its own.
_USUAL_OUTLIERS, _OUTLIERS_LEVEL = 0.05, 0.01


class Seen(NamedTuple):
    """A batch, as far as a task needs it."""

    rows: Array
    distinct: Array  # a copy is no more evidence
    head: FittedModel  # that most of its images get
    usual: Array  # the answers at that head's site
    is_like_its_site: bool  # so that what was measured there holds
    is_mostly_unfamiliar: bool


class Answers(NamedTuple):
    texts: list[str]  # for each row
    figures: dict[str, Any]
    notes: list[str]


def judge_batches(
    model: FittedModel,
    batches: Iterable[Batch],
    site: str | None,
    named: Callable[[Array], dict[str, float]],
    answers: Callable[[Seen], Answers],
) -> dict[str, Any]:
    """Against all that the model knows, or else against one `site`."""
    known = {name: own for name, own in model.domains.items() if site in (None, name)}
    if not known:
        raise UserError(f"The model has seen too few images of {site} to compare a batch with.")
    names = [SOURCES if name == SOURCES else "target" for name in known]
    return {
        "task": model.card.task,
        "false_alarm_rate": FALSE_ALARMS,
        "reference": f"site {site}" if site else " and ".join(dict.fromkeys(names)),
        "expected": named(next(iter(known.values())).densities[0].answers),
        "batches": [_judged(model, known, own, answers) for own in batches],
    }


def _judged(
    model: FittedModel,
    known: Mapping[str, Domain],
    batch: Batch,
    answers: Callable[[Seen], Answers],
) -> dict[str, Any]:
    rows, notes = model.neck.rows(batch.features), []
    distinct = np.unique(rows[batch.distinct], axis=0)
    head = model.in_use[np.bincount(model.routes(distinct)).argmax()]
    densities = [density for own in known.values() for density in own.densities]
    nearest = min((drift(own, distinct, LEVEL) for own in densities), key=lambda d: d.distance)
    outliers = int((familiarity(known.values(), distinct) < 1).sum())
    are_many = special.bdtrc(outliers - 1, len(distinct), _USUAL_OUTLIERS) < _OUTLIERS_LEVEL
    if are_many and nearest.distance <= 1:
        notes.append("As a whole it is like the known images, but too many are unfamiliar.")
    if are_few := len(distinct) < _FEWEST_IMAGES:
        notes.append(f"With under {_FEWEST_IMAGES} different images, a shift is hard to tell.")
    newest = head.site.densities[:1] if head.site else []
    is_like_it = any(drift(own, distinct, LEVEL).distance <= 1 for own in newest)
    usual = (known[head.card.site].densities if head.card.site in known else densities)[0].answers
    is_like_it &= not (are_many or are_few)
    found = answers(Seen(rows, distinct, head, usual, is_like_it, 2 * outliers > len(distinct)))
    familiar = familiarity(known.values(), rows)
    return {
        "path": batch.name,
        "images": batch.images,
        "site": head.card.site,
        "status": "shifted" if nearest.distance > 1 or are_many else "same",
        **found.figures,
        "p_value": nearest.p_value,
        "distance": nearest.distance,
        "unfamiliar": float((familiar < 1).mean()),
        "least_familiar": [
            {"path": batch.paths[n], "label": found.texts[n], "familiarity": float(familiar[n])}
            for n in familiar.argsort()[:_LEAST_FAMILIAR]
        ],
        "notes": notes + found.notes,
    }
