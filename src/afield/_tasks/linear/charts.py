"""`charts.json`: what the report draws of the last images that were scored."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from afield._store import formats
from afield._store.metrics import Part
from afield._store.run_folder import CHARTS
from afield._tasks.linear.measuring import Measured
from afield._tasks.linear.scheme import Scheme

_WORST = 16
Place = Annotated[float, Field(ge=-1, le=101)]


class Chart(Part):
    """Places run from 0 to 100, from the left and from the top."""

    title: str
    caption: str
    across: tuple[str, str, str]  # the axis's start, name and end
    up: tuple[str, str, str]
    line: list[tuple[Place, Place]] = []
    dots: list[tuple[Place, Place]] = []
    guide: tuple[Place, Place]  # the heights at which a dashed line starts and ends


class Charts(Part):
    role: str = ""
    charts: list[Chart] = []
    worst: dict[str, str] = {}  # a caption for each digest


def write_charts(
    folder: Path, scheme: Scheme, names: Sequence[str], role: str, found: Measured
) -> None:
    errors = scheme.errors(found.held)
    rows = [row for row in np.argsort(-errors, kind="stable")[:_WORST] if errors[row]]
    answers = scheme.texts(found.held.only(np.array(rows, int)).outputs, names)
    worst = {
        (item := found.items[row]).digest: f"is {item.label}, got {answer}".replace(";", " + ")
        for row, answer in zip(rows, answers, strict=True)
        if answer != found.items[row].label
    }
    content = {"role": role, "charts": scheme.charts(found.held, names), "worst": worst}
    formats.CHARTS.write_json(folder / CHARTS, content)


def read_charts(folder: Path) -> Charts:
    return formats.CHARTS.read(file, Charts) if (file := folder / CHARTS).exists() else Charts()
