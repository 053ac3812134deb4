"""Which head an image gets, and whether it is unfamiliar, as parts of an exported graph."""

from typing import Any

import torch
from torch import Tensor

from afield._store.model import FittedModel
from afield._store.state import Domain, Router


def by_site(each: list[list[Tensor]], router: Router, rows: Tensor, site: Tensor) -> list[Tensor]:
    """From every head's outputs, those of the head `site`, or with -1 of the one that suits."""
    own: Any = as_tensors(router)
    routed = own.owners[(own.gaps(rows) - own.thresholds).amin(2).argmax(1)]
    chosen, found = torch.where(site < 0, routed, site), each[0]
    for index, outputs in enumerate(each[1:], 1):
        masks = (chosen == index if one.ndim == 1 else chosen[:, None] == index for one in outputs)
        found = [*map(_where, masks, outputs, found)]
    return found


def marked(model: FittedModel, rows: Tensor, unsure: Tensor, unfamiliar: int) -> Tensor:
    """1 for unsure, unless the image lies beyond every domain."""
    review = unsure.long()
    if beyond := [_is_beyond(own, rows).float() for own in model.domains.values()]:
        review = torch.where(torch.stack(beyond).amin(0) > 0, unfamiliar, review)
    return review


def as_tensors(arrays: Any) -> Any:
    """The same named tuple, whose arithmetic is the same on tensors."""
    tensors = map(torch.tensor, arrays)
    return type(arrays)(*(own.float() if own.is_floating_point() else own for own in tensors))


def _is_beyond(domain: Domain, rows: Tensor) -> Tensor:
    densities = map(as_tensors, domain.densities)
    excess = [torch.linalg.vector_norm(own.whitened(rows), dim=1) - own.limit for own in densities]
    is_beyond = torch.stack(excess).amin(0) > 0
    return is_beyond | as_tensors(domain.plain).holds(rows) if domain.plain else is_beyond


def _where(mask: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    """onnxruntime has none for truth values."""
    if chosen.dtype == torch.bool:
        return (mask & chosen) | (~mask & other)
    return torch.where(mask, chosen, other)
