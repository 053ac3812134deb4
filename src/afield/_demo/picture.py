"""The demo's images, with each model's answers under those that it never saw."""

import itertools
from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

from afield._demo.scene import Scene
from afield._predict.model import Model

_SHOWN = 12


def draw(
    data: Path, scene: Scene, models: Mapping[str, Model], scores: Mapping[str, float]
) -> Figure:
    def sample(domain: str) -> list[Path]:
        files = sorted((data / domain).glob("*/*.*"))
        return [files[n * len(files) // _SHOWN] for n in range(_SHOWN)]

    rows: list[tuple[str, list[Path], list[str | None]]] = [
        (f"source: {name}", sample(name), []) for name in scene.sources
    ]
    for name, model in models.items():
        labels = [row.label for row in model.predict(sample(scene.test))]
        rows.append((f"{scene.site}, {name}\n{scores[name]:.0%} right", sample(scene.test), labels))

    figure = Figure((13, 1.3 * len(rows)), layout="constrained")
    figure.suptitle("Under each image of the new site is the model's answer.")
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
