"""The head that a saved model should have at a new site, before any label from there."""

import numpy as np

from afield._arrays import Array
from afield._evaluation.routing import nearest_site
from afield._heads.base import FEWEST_TARGET_ROWS
from afield._heads.gaussians import Gaussians, pooled
from afield._heads.lda import Lda
from afield._heads.priors import drawn_towards
from afield._heads.prototypes import UNKNOWN_OUTPUTS, Prototypes
from afield._heads.self_training import logit_deviation
from afield._linear import Linear
from afield._store.card import SOURCES
from afield._store.model import FittedModel
from afield._tasks.classification.adapter import Start, as_trained
from afield._tasks.classification.head_changes import with_head

_SHARP = 0.5  # a temperature that the confidence cap then raises
_MOSTLY = 0.75


def refitted(saved: FittedModel, rows: Array, priors: Array | None) -> Start:
    state, classes = saved.state, saved.card.classes
    taught = {n: [d.centre for d in own.densities] for n, own in saved.sites.items() if own.learnt}
    if reason := _reason_to_keep(saved, len(rows)):
        homes = {SOURCES: [d.centre for d in state.sources]} if SOURCES in saved.names else {}
        nearest = saved.at(nearest_site(taught | homes or {saved.card.site: []}, rows))
        where = f"the one for {nearest.card.site}" if nearest.site else "the one that was trained"
        return as_trained(nearest, rows, priors, [f"The head starts as {where}, because {reason}."])

    assert state.statistics
    centre = Gaussians.from_statistics(state.statistics).centre
    shares = {name: _nearness(own or [centre], centre, rows) for name, own in taught.items()}
    statistics = state.statistics
    for name, share in shares.items():
        if own := saved.sites[name].statistics:
            counts = np.ceil(own.counts * min(2 * share, 1)).astype(int)
            statistics = pooled(statistics, own._replace(counts=counts))
    gaussians = Gaussians.from_statistics(statistics, saved.head.weight)
    is_open = saved.card.unknown.kind != "none"
    head = Prototypes(unknown_outputs=UNKNOWN_OUTPUTS) if is_open else Lda()
    linear = (
        head.fit_gaussians(gaussians, classes, state.hyperparameters).adapt(rows, priors).linear_
    )
    name = "prototypes" if is_open else "lda"
    notes = [f"A new head was fitted by {name}, from the class statistics that the model holds."]
    bold = head.for_labels_
    if taught and not is_open:
        name = max(shares, key=shares.__getitem__)
        linear = _blended(linear, saved.at(name).head, shares[name], rows)
        bold = bold and _blended(bold, saved.at(name).head, shares[name], rows)
        notes.append(
            f"The head that learnt from the labels of {name} makes {shares[name]:.0%} of it."
        )
    return Start(
        with_head(saved, linear, _SHARP), [*notes, *head.notes_], head.target_priors_, bold
    )


def _reason_to_keep(saved: FittedModel, rows: int) -> str | None:
    statistics = saved.state.statistics
    if not statistics or 2 * statistics.means.any(1).sum() < len(saved.card.classes):
        return (
            "the model holds too little of its sources to move it, as with any of format 1. It can"
            " still learn from labels; training it again would let it adapt without them"
        )
    if "shrinkage" not in saved.state.hyperparameters:
        return "only lda and prototypes adapt without labels"
    if rows < FEWEST_TARGET_ROWS:
        return f"fewer than {FEWEST_TARGET_ROWS} images cannot show how the target differs"
    return None


def _nearness(site: list[Array], sources: Array, rows: Array) -> float:
    """Of the rows to a site's centres: 0 at the sources' centre, and a half midway."""
    ours, theirs = (np.square(own - rows.mean(0)).sum(1).min() for own in (site, [sources]))
    return float(theirs / max(ours + theirs, 1e-12))


def _blended(own: Linear, taught: Linear, share: float, rows: Array) -> Linear:
    """The other site's head leans to no class here, since the shift would give it one."""
    taught = taught._replace(bias=-rows.mean(0) @ taught.weight)
    deviations = np.array([logit_deviation(one.logits(rows)) for one in (own, taught)])
    scales = np.array([1 - share, share]) / deviations.clip(min=1e-6)
    blend = Linear(*(np.tensordot(scales, pair, 1) for pair in zip(own, taught, strict=True)))
    counts = np.bincount(own.logits(rows).argmax(1), minlength=len(own.bias)) + 0.5
    if counts.max() > _MOSTLY * counts.sum():  # which the other head would spread out again
        blend = drawn_towards(blend, rows, (counts / counts.sum()).astype(np.float32))
    return blend.scaled_to(rows)
