"""Matching the names of a transformers model's weights across that library's versions.

afield stores the names under which such models are published, which every version reads. Files
of format 1 hold the inner names of whichever version wrote them.
"""

import re
from collections.abc import Mapping
from functools import lru_cache

INSIDE = "encoder.model."  # where a backbone keeps such a model
OF_INT8 = "int8."  # before the names of what only that form needs
_SPELLINGS = (
    (r"^vision_model\.", ""),
    (r"^encoder\.layer\.", "layers."),
    (r"attention\.(?:attention|self)\.(?:(q)uery|(k)ey|(v)alue)\.", r"attention.\1\2\3_proj."),
    (r"attention\.output\.dense", "attention.o_proj"),
    (r"intermediate\.dense", "mlp.fc1"),
    (r"output\.dense", "mlp.fc2"),
    (r"attention\.self\.(relative_position_bias)_table", r"attention.\1.\1_table"),
)


@lru_cache(maxsize=1 << 14)
def comparable(name: str) -> str:
    """Equal for the published name of a weight and for its inner names."""
    for pattern, spelling in _SPELLINGS:
        name = re.sub(pattern, spelling, name)
    return name


def renamed(key: str, names: Mapping[str, str]) -> str:
    """A key of any state that holds a backbone. `names` is keyed by comparable names."""
    before, inside, rest = key.partition(INSIDE)
    name, colon, slot = rest.partition(":")
    return before + inside + names.get(comparable(name), name) + colon + slot
