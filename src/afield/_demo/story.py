"""Train with and without a method, and show both on a domain that neither has seen."""

import itertools
import os
import shlex
from pathlib import Path

from matplotlib.figure import Figure
from PIL import Image

from afield._api import Run, train
from afield._console import log, print_table, printable
from afield._demo.images import SOURCES, UNSEEN, write_domains
from afield._errors import UserError
from afield._files import explaining_write_errors
from afield._loading import load

_METHODS = ("erm", "mixstyle")
_STEPS = 600
_SHOWN = 20


def run_demo(folder: Path | None) -> None:
    folder = folder or _first_free_folder()
    if os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir())):
        raise UserError(f"{folder} is not an empty folder. Name a new one: afield demo DIR")
    data, picture = folder / "data", folder / "demo.png"
    log.info(f"Drawing digits in four styles into {data}. Training never sees '{UNSEEN}'.")
    with explaining_write_errors(folder):
        write_domains(data)
    runs = {}
    for method in _METHODS:
        log.info(f"\nTraining with --method {method}")
        runs[method] = train(
            data,
            test=data / UNSEEN,
            method=method,
            backbone="digits",
            steps=_STEPS,
            out=folder / method,
        )
    _draw(data, runs).savefig(picture, dpi=110)

    print()
    print_table(
        ("method", "source validation", f"unseen domain ({UNSEEN})"),
        [
            (name, *(f"{run.metrics[role]['accuracy']:.1%}" for role in ("validation", "test")))
            for name, run in runs.items()
        ],
    )
    command = shlex.join(["afield", "predict", str(folder / _METHODS[-1]), str(data / UNSEEN)])
    print(printable(f"\nThe domains and predictions are drawn in {picture}\nTry: {command}"))
    print(printable(f"Open the report: {folder / _METHODS[-1] / 'report.html'}"))


def _first_free_folder() -> Path:
    names = itertools.chain(["afield-demo"], (f"afield-demo-{n}" for n in itertools.count(2)))
    return Path(next(name for name in names if not os.path.lexists(name)))


def _draw(data: Path, runs: dict[str, Run]) -> Figure:
    def sample(domain: str) -> list[Path]:
        files = sorted((data / domain).glob("*/*.png"))
        return files[:: len(files) // _SHOWN][:_SHOWN]

    rows: list[tuple[str, list[Path], list[str | None]]] = [
        (f"source: {d}", sample(d), []) for d in SOURCES
    ]
    for name, run in runs.items():
        title = f"unseen: {UNSEEN}\n{name}, {run.metrics['accuracy']:.0%} right"
        rows.append(
            (title, sample(UNSEEN), [row.label for row in load(run).predict(sample(UNSEEN))])
        )
    figure = Figure((12, 4.2), layout="constrained")
    figure.suptitle(
        "Trained on three styles, tested on a fourth. Under each image is the model's answer."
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
