"""A classifier with another last layer."""

from collections.abc import Sequence

import numpy as np

from afield._linear import Linear
from afield._store.card import UnknownRule
from afield._store.model import FittedModel, SiteHead
from afield._store.state import ClassStatistics, SiteState

_ABSENT = 10.0  # how far below the others the calibrated logit of a new class starts


def with_head(model: FittedModel, head: Linear, temperature: float) -> FittedModel:
    """Columns beyond the classes mean `unknown`."""
    has_spare = len(head.bias) > len(model.card.classes)
    unknown = UnknownRule(kind="output") if has_spare else model.card.unknown
    card = model.card.of_site.model_copy(update={"unknown": unknown, "temperature": temperature})
    return model.with_site(SiteHead(card, head, model.site))


def widened(model: FittedModel, new: Sequence[str]) -> FittedModel:
    """With an output for each new class at every site. It never gives them."""
    if not new:
        return model
    known, state, more = len(model.card.classes), model.state, ((0, len(new)), (0, 0))

    def padded(own: ClassStatistics | None) -> ClassStatistics | None:
        return own and own._replace(
            counts=np.pad(own.counts, more[0]), means=np.pad(own.means, more)
        )

    def wider(own: SiteHead) -> SiteHead:
        head, site = _with_absent(own.head, own.card.temperature, known, len(new)), own.state
        if site and (before := site.before_labels):
            first = _with_absent(Linear(*before[:2]), float(before[2]), known, len(new))
            site = site._replace(before_labels=(*first, before[2]))
        return SiteHead(own.card, head, site and site._replace(statistics=padded(site.statistics)))

    settings = dict(state.hyperparameters)
    if "prompts" in settings:  # which favour no new class
        settings["prompts"] = np.pad(settings["prompts"], more, "mean")
    state = state._replace(statistics=padded(state.statistics), hyperparameters=settings)
    *others, own = map(wider, model.heads)
    model = model._replace(state=state, others=tuple(others))
    return model.updated(classes=[*model.card.classes, *new]).with_site(own)


def with_output_for_unknown(model: FittedModel) -> FittedModel:
    """In place of a threshold, which labels cannot teach."""
    card = model.card
    if card.unknown.kind != "threshold":
        return model
    head = _with_absent(model.head, card.temperature, len(card.classes), 1)
    return with_head(model, head, card.temperature)


def corrected(model: FittedModel, correction: Linear) -> FittedModel:
    """`correction` is to the calibrated logits. Every part of `unknown` gets the same."""
    (weight, bias), temperature = model.head, model.card.temperature
    columns = np.arange(len(bias)).clip(max=len(correction.bias) - 1)
    head = Linear(
        weight / temperature + correction.weight[:, columns],
        bias / temperature + correction.bias[columns],
    )
    return with_head(model, head, 1.0)


def before_labels(model: FittedModel) -> FittedModel:
    """The site's head as it was before its latest labels."""
    if not (site := model.site) or not site.before_labels:
        return model
    *head, temperature = site.before_labels
    unknown = model.card.unknown_before_labels or model.card.unknown
    model = model.updated(unknown=unknown, unknown_before_labels=None)
    site = SiteState(site.densities, site.plain, labelled_earlier=site.labelled_earlier)
    return with_head(model._replace(site=site), Linear(*head), float(temperature))


def _with_absent(head: Linear, temperature: float, known: int, count: int) -> Linear:
    both = np.vstack(head)
    absent = both[:, :known].mean(1, keepdims=True)
    absent[-1] -= _ABSENT * temperature
    both = np.hstack([both[:, :known], absent.repeat(count, 1), both[:, known:]])
    return Linear(both[:-1], both[-1])
