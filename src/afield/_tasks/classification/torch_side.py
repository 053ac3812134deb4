"""Classification in the training loop and in an ONNX file."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from afield._evaluation.review import UNFAMILIAR
from afield._settings import TrainConfig
from afield._store.model import FittedModel
from afield._store.state import Domain
from afield._torch_engine.network import Network


def loss(logits: Tensor, targets: Tensor, reduction: str, *, config: TrainConfig) -> Tensor:
    return functional.cross_entropy(
        logits, targets, reduction=reduction, label_smoothing=config.label_smoothing
    )


def outputs(
    network: Network, model: FittedModel, features: Tensor, site: Tensor | None = None
) -> tuple[Tensor, ...]:
    """`decide` as a graph, against which every export is checked.

    `site` is the index of the head that every image gets, or -1.
    """
    rows, heads = network.rows(features), model.in_use
    found = (each := [_by_one_head(own, rows, model.outputs) for own in heads])[0]
    if model.router and site is not None:
        router = _as_tensors(model.router)
        gaps = router.gaps(rows)
        routed = router.owners[(gaps - router.thresholds).amin(2).argmax(1)]
        chosen = torch.where(site < 0, routed, site)
        for index, own in enumerate(each[1:], 1):
            masks = (chosen == index, chosen == index, chosen[:, None] == index, chosen == index)
            found = [*map(_where, masks, own, found)]
        leads = (gaps - router.guards).amin(2)
        for index in (n for n, own in enumerate(heads) if own.card.review.guarantee):
            may_belong = torch.where(router.owners == index, leads, -1).amax(1) > 0
            objects = each[index][3] | (each[index][0] != found[0])
            found[3] = found[3] | (objects & may_belong & (site < 0))
    review = found[3].long()
    if beyond := [_is_beyond(own, rows).float() for own in model.domains.values()]:
        review = torch.where(torch.stack(beyond).amin(0) > 0, UNFAMILIAR, review)
    return *found[:3], review


def _by_one_head(model: FittedModel, rows: Tensor, columns: int) -> list[Tensor]:
    card, parts = model.card, model.card.architecture.unknown_parts
    logits = _as_tensors(model.head).logits(rows)
    if parts > 1:
        logits = torch.cat([logits[:, :-parts], logits[:, -parts:].amax(1, keepdim=True)], 1)
    probabilities = (logits / card.temperature).softmax(1)
    confidence, label = probabilities.max(1)
    if card.unknown.kind == "threshold":
        rejected = confidence < card.unknown.threshold
        label = torch.where(rejected, len(card.classes), label)
        confidence = torch.where(rejected, 1 - confidence, confidence)
    unsure = confidence < card.review.unsure_below
    for name, floor in card.review.floors.items():
        index = card.classes.index(name)
        unsure = unsure | ((label != index) & (probabilities[:, index] >= floor))
    padded = functional.pad(probabilities, (0, columns - card.architecture.outputs))
    return [label, confidence, padded, unsure]


def _is_beyond(domain: Domain, rows: Tensor) -> Tensor:
    densities = map(_as_tensors, domain.densities)
    excess = [torch.linalg.vector_norm(own.whitened(rows), dim=1) - own.limit for own in densities]
    is_beyond = torch.stack(excess).amin(0) > 0
    return is_beyond | _as_tensors(domain.plain).holds(rows) if domain.plain else is_beyond


def _where(mask: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    """onnxruntime has none for truth values."""
    if chosen.dtype == torch.bool:
        return (mask & chosen) | (~mask & other)
    return torch.where(mask, chosen, other)


def _as_tensors(arrays: Any) -> Any:
    """The same named tuple, whose arithmetic is the same on tensors."""
    tensors = map(torch.tensor, arrays)
    return type(arrays)(*(own.float() if own.is_floating_point() else own for own in tensors))
