"""What a model keeps of where its sources lie."""

from collections.abc import Callable

import numpy as np

from afield._arrays import Array
from afield._evaluation.density import fit_density
from afield._evaluation.plain import fit_plain
from afield._store.dataset import Item, sample_of
from afield._store.state import AdaptationState
from afield._tasks.base import Fitted
from afield._tasks.sites import SAMPLE_ROWS

_MOST_DENSITIES = 8


def state_of_sources(
    fitted: Fitted, seen: list[Item], rows: Array, answers: Callable[[Array], Array]
) -> AdaptationState:
    """`rows` are those of the training images `seen`, and `answers` sums up any rows' answers."""
    model, features, dataset = fitted[:3]
    # A network that trained lies closer to its training images than to new ones like them.
    held = [] if features.are_preloaded else sample_of(dataset.validation, SAMPLE_ROWS)
    held_rows = model.neck.rows(features.of(held))
    apart = dataset.domains if 1 < len(dataset.domains) <= _MOST_DENSITIES else []
    densities = [
        fit_density(own := rows[_of(seen, domain)], answers(own), held_rows[_of(held, domain)])
        for domain in (None, *apart)
    ]
    plain = None
    if seen:
        plain = fit_plain(model.neck.rows(features.plain(len(rows))), np.vstack([rows, held_rows]))
    return AdaptationState(sources=[own for own in densities if own], plain=plain)


def _of(items: list[Item], domain: str | None) -> list[int]:
    return [row for row, item in enumerate(items) if domain in (None, item.domain)][:SAMPLE_ROWS]
