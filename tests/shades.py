"""Made-up images whose tags are patches of colour, and whose number is their brightness."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image

import afield

TAGS = ("blue", "green", "red")
FROZEN = {"backbone": "digits", "image_size": 16, "device": "cpu", "precision": "fp32"}
FROZEN["settings"] = {"model.normalize": False}  # brightness is in the length of a row


def write_table(table, rows, header=("path", "label")):
    with open(table, "w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return table


def draw(folder, task, count, seed=0, dim=False):
    """Returns each image's label by its path. A `dim` site looks darker than its values say."""
    Path(folder).mkdir(parents=True)
    random, truths = np.random.default_rng(seed), {}
    for path in (str(Path(folder, f"{n:03}.png")) for n in range(count)):
        level = random.uniform(60, 200)
        pixels = random.normal(level if task == "regression" else 70, 12, (16, 16, 3))
        tags = [tag for tag in TAGS if task == "multilabel" and random.random() < 0.4]
        for place in map(TAGS.index, tags):
            pixels[5 * place : 5 * place + 5, :, 2 - place] += 150
        pixels = pixels * [0.6, 0.5, 0.7] + [0, 0, 25] if dim else pixels
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)
        truths[path] = f"{level:.1f}" if task == "regression" else ";".join(tags) or "none"
    return truths


def trained(root, task, **options):
    """A run with the site `dim`, and the labels of that site and of a test like it."""
    rows = draw(root / "lab", task, 90).items()
    source = write_table(
        root / "lab.csv", rows, ("path", "value" if task == "regression" else "tags")
    )
    site, test = (
        draw(root / name, task, 70, n, dim=True) for n, name in enumerate(("dim", "new"), 1)
    )
    run = afield.train(source, target=root / "dim", out=root / "run", **FROZEN | options)
    return run, site, write_table(root / "test.csv", test.items())


def fill_in(table, truths, count, to=None):
    with open(table, newline="") as file:
        paths = [row["path"] for row in csv.DictReader(file)]
    return write_table(to or table, [(p, truths[p] * (n < count)) for n, p in enumerate(paths)])
