"""A head as a row of the methods' table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from afield._heads.base import Arrays, Head
from afield._methods.base import Needs
from afield._section import Section


@dataclass(frozen=True)
class HeadMethod:
    """Has the `Config`, `needs` and `defaults` of a `Method`, and takes no part in the loop."""

    fit: Callable[[Arrays, Any], Head]
    Config: type[Section]
    needs: Needs
    model: Mapping[str, Any] = field(default_factory=dict)  # its own defaults for [model]
    names: Literal["unused", "help", "alone"] = "unused"  # of the classes

    @property
    def defaults(self) -> Mapping[str, Mapping[str, Any]]:
        model = {"freeze": True, "normalize": True, "head": [], **self.model}
        return {"model": model, "train": {"steps": 0}}
