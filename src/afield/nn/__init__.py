"""Layers and losses for any training loop. They need only torch."""

from afield.nn._adversarial import DomainCritic, reverse_gradient
from afield.nn._alignment import coral_loss, mmd_loss
from afield.nn._mixstyle import MixStyle
from afield.nn._neophile import StyleNeophile, consistency_loss
from afield.nn._open_set import boundary_loss, singular_balance_loss
from afield.nn._separation import difference_loss, scale_invariant_mse

__all__ = [
    "DomainCritic",
    "MixStyle",
    "StyleNeophile",
    "boundary_loss",
    "consistency_loss",
    "coral_loss",
    "difference_loss",
    "mmd_loss",
    "reverse_gradient",
    "scale_invariant_mse",
    "singular_balance_loss",
]
