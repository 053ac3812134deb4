"""What the demo draws, and how it trains on that."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple


class Scene(NamedTuple):
    what: str
    write: Callable[[Path], dict[str, str]]  # returns the new site's labels, by file name
    sources: tuple[str, ...]  # these and the next two are its folders
    site: str
    test: str
    options: dict[str, Any]  # of `train`
    labels: tuple[int, int]  # to teach and to measure
