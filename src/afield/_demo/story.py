"""The whole loop: train for a new domain, label a few of its images, and adapt to those."""

import csv
import itertools
import os
from pathlib import Path

from afield._console import command, log, print_table, printable
from afield._demo import washers
from afield._demo.picture import draw
from afield._demo.scene import Scene
from afield._errors import UserError
from afield._files import explaining_write_errors
from afield._pipeline.adapt import adapt
from afield._pipeline.engines import open_engine
from afield._pipeline.predict import load
from afield._pipeline.run import Run
from afield._pipeline.train import train
from afield._settings import PHOTO_BACKBONE, ModelConfig
from afield._store.card import SOURCES
from afield._store.label_files import write_labels
from afield._store.metrics import ClassifierMetrics
from afield._store.run_folder import REPORT, TO_LABEL, TO_TEACH
from afield._tasks.classification.report.verdict import verdict_of


def run_demo(folder: Path | None) -> None:
    folder = folder or _first_free_folder()
    if os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir())):
        raise UserError(f"{folder} is not an empty folder. Name a new one: afield demo DIR")
    data, labels = folder / "data", folder / "labels.csv"
    scene = _scene()
    log.info(f"Drawing {scene.what}, into {data}.")
    with explaining_write_errors(folder):
        truths, test = scene.write(data), data / scene.test

    log.info("\n1. Train.")
    sources = [data / name for name in scene.sources]
    first = train(sources, target=data / scene.site, out=folder / "run", **scene.options)
    _say_verdict(first)

    lists = map(_first_rows, (first.path / TO_TEACH, first.path / TO_LABEL), scene.labels)
    asked = {path: truths[Path(path).name] for own in lists for path in own}
    log.info(
        f"\n2. Label. The demo knows its images, and fills in {len(asked)} that the run lists."
    )
    write_labels(labels, asked.items())

    log.info("\n3. Adapt.")
    second = adapt(first, labels=labels, out=folder / "adapted")
    _say_verdict(second)

    models = {
        "not adapted": load(first)._at(SOURCES),
        "no target labels": load(first),
        f"{len(asked)} target labels": load(second),
    }
    scores = {name: model.evaluate(test)["accuracy"] for name, model in models.items()}
    draw(data, scene, models, scores).savefig(picture := folder / "demo.png", dpi=110)
    print()
    print_table(
        ("model", "right, on images of the new site that it never saw"),
        [(name, f"{score:.1%}") for name, score in scores.items()],
    )
    print()
    for line in (
        f"The images and the answers are drawn in {picture}",
        f"Label some yourself: {command('label', first.path)}",
        f"Use the model: {command('predict', second.path, test)}",
        f"Open the report: {second.path / REPORT}",
    ):
        print(printable(line))


def _scene() -> Scene:
    try:
        open_engine().pretrained(ModelConfig(backbone=PHOTO_BACKBONE, freeze=True), seed=0)
    except UserError:
        log.warning(
            f"{PHOTO_BACKBONE} cannot be downloaded, so a small network stands in for it, on images"
            " that are simple enough to learn from nothing."
        )
        from afield._demo import digits

        return digits.SCENE
    return washers.SCENE


def _say_verdict(run: Run) -> None:
    print(verdict_of(ClassifierMetrics.model_validate(run.metrics), run.path).headline, flush=True)


def _first_rows(table: Path, count: int) -> list[str]:
    with table.open(encoding="utf-8", newline="") as file:
        return [row["path"] for row in csv.DictReader(file)][:count]


def _first_free_folder() -> Path:
    names = itertools.chain(["afield-demo"], (f"afield-demo-{n}" for n in itertools.count(2)))
    return Path(next(name for name in names if not os.path.lexists(name)))
