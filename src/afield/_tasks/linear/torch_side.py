"""Tags or numbers in an ONNX file."""

from collections.abc import Callable

from torch import Tensor

from afield._evaluation.review import UNFAMILIAR
from afield._store.model import FittedModel
from afield._torch_engine.routing import as_tensors, by_site, marked

OneHead = Callable[[FittedModel, Tensor], list[Tensor]]  # from its logits, with `unsure` last


def at_any_site(
    one_head: OneHead, model: FittedModel, rows: Tensor, site: Tensor | None
) -> tuple[Tensor, ...]:
    each = [one_head(own, as_tensors(own.head).logits(rows)) for own in model.in_use]
    found = (
        by_site(each, model.router, rows, site) if model.router and site is not None else each[0]
    )
    return *found[:-1], marked(model, rows, found[-1], UNFAMILIAR)


def reduced(losses: Tensor, reduction: str) -> Tensor:
    return {"mean": losses.mean(), "sum": losses.sum(), "none": losses}[reduction]
