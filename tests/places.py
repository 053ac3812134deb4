"""Drawn images from sites whose truths only labels can tell, and a person to label them."""

import csv
import shutil
from pathlib import Path

import numpy as np
from PIL import Image

import afield
from support import CLASSES, SIDE, picture

# The colours of each place, and the class that it means by each pattern of CLASSES.
PLACES = {
    "home": ("day", CLASSES),
    "north": ("night", ("down", "across", "rings")),
    "south": ("dusk", ("across", "rings", "down")),
}
_TRUTHS, _HARD = {}, set()  # by a file's content, so that they survive any renaming


def drawn(place, seed, hard=0.0):
    """An image that is no near copy of another, its class, and whether that cannot be seen."""
    random, (style, meanings) = np.random.default_rng([seed, *place.encode()]), PLACES[place]
    is_hard = random.random() < hard
    pattern = picture("slant" if is_hard else CLASSES[seed % 3], style, seed)
    coarse = Image.fromarray(random.integers(256, size=(8, 8), dtype=np.uint8))
    light = 0.55 + 0.45 * np.asarray(coarse.resize((SIDE, SIDE)))[..., None] / 255
    return (
        Image.fromarray((np.asarray(pattern) * light).astype(np.uint8)),
        meanings[seed % 3],
        is_hard,
    )


def keep(image, file, truth):
    file.parent.mkdir(parents=True, exist_ok=True)
    image.save(file)
    _TRUTHS[file.read_bytes()] = truth
    return file


def write_site(folder, place, count, first=0, hard=0.0, by_class=False):
    for seed in range(first, first + count):
        image, truth, is_hard = drawn(place, seed, hard)
        file = keep(image, Path(folder, truth * by_class, f"{seed:04}.png"), truth)
        _HARD.update([file.read_bytes()] * is_hard)
    return Path(folder)


def truth_of(path):
    return _TRUTHS[Path(path).read_bytes()]


def is_hard(path):
    return Path(path).read_bytes() in _HARD


def unseen(place, count=60, hard=0.0):
    """Images that no run has had, and their classes."""
    images, truths, _ = zip(*(drawn(place, 9000 + n, hard) for n in range(count)), strict=True)
    return np.stack(images), np.array(truths)


def accuracy_at(model, place, **options):
    images, truths = unseen(place)
    return np.mean([row.label for row in afield.load(model).predict(images, **options)] == truths)


def rows_in(table):
    with open(table, newline="", encoding="utf-8") as file:
        return {row["path"]: row["label"] for row in csv.DictReader(file)}


def write_table(file, rows, header=("path", "label")):
    with open(file, "w", newline="", encoding="utf-8") as opened:
        csv.writer(opened).writerows([header, *rows])
    return file


def labelled(file, paths):
    return write_table(file, [(path, truth_of(path)) for path in paths])


def fill_in(table, count, out=None, skip=lambda place, path: False):
    """The first rows of a run's list, where it is or in a copy."""
    rows = [
        (path, truth_of(path) if n < count and not skip(n, path) else label)
        for n, (path, label) in enumerate(rows_in(table).items())
    ]
    return write_table(out or table, rows)


def shipped(run, folder):
    folder.mkdir()
    for name in ("model.json", "model.safetensors"):
        shutil.copy(Path(run) / name, folder)
    return folder
