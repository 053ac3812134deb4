"""The demo's images, with each model's answers under those that it never saw."""

import itertools
from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

from afield._demo.images import SOURCE, TEST
from afield._predict.model import Model

_SHOWN = 12


def draw(data: Path, models: Mapping[str, Model], scores: Mapping[str, float]) -> Figure:
    def sample(domain: str) -> list[Path]:
        files = sorted((data / domain).glob("*/*.jpg"))
        return [files[n * len(files) // _SHOWN] for n in range(_SHOWN)]

    rows: list[tuple[str, list[Path], list[str | None]]] = [("the studio", sample(SOURCE), [])]
    for name, model in models.items():
        labels = [row.label for row in model.predict(sample(TEST))]
        rows.append((f"the line, {name}\n{scores[name]:.0%} right", sample(TEST), labels))

    figure = Figure((13, 3.9), layout="constrained")
    figure.suptitle(
        "Trained in a studio, tested on a line. Under each image is the model's answer."
    )
    for line, (title, files, answers) in zip(figure.subplots(len(rows), _SHOWN), rows, strict=True):
        line[0].set_ylabel(title, rotation=0, ha="right", va="center")
        for axes, file, answer in itertools.zip_longest(line, files, answers):
            with Image.open(file) as image:
                axes.imshow(image)
            axes.set(xticks=[], yticks=[])
            if answer is not None:
                right = answer == file.parent.name
                axes.set_xlabel(
                    answer if right else f"{answer} ✗", color="darkgreen" if right else "crimson"
                )
    return figure
