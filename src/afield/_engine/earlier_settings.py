"""How a run behaved before a setting existed.

A run records every setting. So one that lacks a setting was made without it, and must resume and
repeat that way, whatever the default has become.
"""

from collections.abc import Container
from typing import Any

_OF_EVERY_RUN: dict[str, dict[str, Any]] = {
    "data": {"near_copies": False},
    "review": {"modest": False},
    "model": {"standardize": False},
    "augment": {"recolor_unlabeled": True},
    "train": {"images_per_class": 0, "triplet_weight": 0.0},
}
_OF_METHODS: dict[str, dict[str, Any]] = {
    "dann": {"deep": False, "ramp": False},
    "dsn": {"padded": False, "decode_apart": False},
    "dsu": {"stem": False},
    "efdmix": {"partner_gradient": False},
    "fixmatch": {"strong_statistics": False},
    "irm": {"halves": False},
    "mixstyle": {"mix_labelled": True},
    "neophile": {"one_batch": True},
    "svb": {"unit_rows": True, "even_critic": False},
    "vrex": {"restart": False},
}


def unrecorded(tables: Container[str]) -> dict[str, dict[str, Any]]:
    """What to assume of a record that has these tables."""
    return _OF_EVERY_RUN | {name: own for name, own in _OF_METHODS.items() if name in tables}
