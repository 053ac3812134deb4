"""Classification in the training loop and in an ONNX file."""

import torch
from torch import Tensor
from torch.nn import functional

from afield._evaluation.review import UNFAMILIAR
from afield._settings import TrainConfig
from afield._store.model import FittedModel
from afield._torch_engine.network import Network
from afield._torch_engine.routing import as_tensors, by_site, marked
from afield.nn import consistency_loss

consistency = consistency_loss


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
        found, router = by_site(each, model.router, rows, site), as_tensors(model.router)
        leads = (router.gaps(rows) - router.guards).amin(2)
        for index in (n for n, own in enumerate(heads) if own.card.review.guarantee):
            may_belong = torch.where(router.owners == index, leads, -1).amax(1) > 0
            objects = each[index][3] | (each[index][0] != found[0])
            found[3] = found[3] | (objects & may_belong & (site < 0))
    return *found[:3], marked(model, rows, found[3], UNFAMILIAR)


def _by_one_head(model: FittedModel, rows: Tensor, columns: int) -> list[Tensor]:
    card, parts = model.card, model.card.architecture.unknown_parts
    logits = as_tensors(model.head).logits(rows)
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
