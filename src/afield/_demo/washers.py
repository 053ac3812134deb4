"""Drawn washers with faults, in a studio and on a dim line, where some have ink on them."""

import csv
from collections.abc import Collection
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from afield._demo.scene import Scene

SOURCE, SITE, TEST, MIXED = "studio", "line", "line-test", "mixed"
GOOD, FAULTS = "good", ("chipped", "cracked", "rusty")
_COUNTS = {SOURCE: 120, SITE: 120, TEST: 60}
_MIXED, _SIDE, _INK = 90, 224, (30, 50, 170)


def write_images(folder: Path) -> dict[str, str]:
    """Class folders, but for the new site. Returns its labels, by file name.

    `mixed` has washers with any faults, and tables of their tags and their spots of rust.
    """
    random, truths, classes = np.random.default_rng(0), dict[str, str](), (GOOD, *FAULTS)
    for domain, count in _COUNTS.items():
        for number, turn in enumerate(random.permutation(count)):
            name, label = f"{number:03}.jpg", classes[turn % len(classes)]
            spots = int(random.integers(2, 6)) * (label == "rusty")
            place = folder / domain / ("" if domain == SITE else label)
            _save(washer(random, {label}, spots, domain != SOURCE), place / name)
            truths |= {name: label} if domain == SITE else {}
    for domain in (SOURCE, SITE):
        tables: dict[str, list[tuple[object, ...]]] = {"tags": [("path", "tags")]}
        tables["spots"] = [("path", "count")]
        for path in (f"{domain}/{number:03}.jpg" for number in range(_MIXED)):
            spots = int(random.integers(1, 8) * (random.random() < 0.65))
            faults = [own for own in FAULTS[:2] if random.random() < 0.4] + ["rusty"] * bool(spots)
            _save(washer(random, faults, spots, domain == SITE), folder / MIXED / path)
            tables["tags"].append((path, ";".join(faults)))
            tables["spots"].append((path, spots))
        for name, rows in tables.items():
            with open(folder / MIXED / f"{domain}-{name}.csv", "w", newline="") as file:
                csv.writer(file).writerows(rows)
    return truths


def washer(
    random: np.random.Generator, faults: Collection[str], spots: int, on_the_line: bool
) -> Image.Image:
    centre, radius = _SIDE * random.uniform(0.42, 0.58, 2), _SIDE * random.uniform(0.3, 0.41)

    def at(share: float, angle: float) -> np.ndarray:
        return np.asarray(centre + share * radius * np.array([np.cos(angle), np.sin(angle)]))

    def blob(middle: np.ndarray, size: float, corners: int) -> list[float]:
        angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
        reach = size * radius * random.uniform(0.7, 1.2, (corners, 1))
        return [*(middle + reach * np.column_stack([np.cos(angles), np.sin(angles)])).ravel()]

    down, across = np.mgrid[:_SIDE, :_SIDE].astype(np.float32)
    offset = across - centre[0], down - centre[1]
    out, turn, hole = np.hypot(*offset), np.arctan2(*offset), random.uniform(0.28, 0.46) * radius
    shine = random.uniform(0.55, 0.72) + 0.14 * np.cos(2 * turn + random.uniform(0, 6.3))
    shine += random.normal(0, 0.02, _SIDE)[out.astype(int)]  # the grooves of the lathe
    metal = _image(shine[..., None] * [238, 242, 250])
    shape = _image(255 * np.minimum(radius - out, out - hole))
    pen, angles = ImageDraw.Draw(metal), random.permutation(9) * 0.698 + random.uniform(0, 6.3)
    for angle in angles[2 : 2 + spots]:
        colour = tuple(random.integers((135, 62, 20), (170, 85, 40)).tolist())
        pen.polygon(blob(at(random.uniform(0.6, 0.82), angle), 0.1, 11), colour)
    if "cracked" in faults:
        path = (at(share, angles[0] + random.normal(0, 0.07)) for share in np.linspace(0.25, 1, 8))
        pen.line([tuple(point) for point in path], (30, 30, 34), int(random.integers(2, 5)))
    if "chipped" in faults:
        ImageDraw.Draw(shape).polygon(blob(at(1, angles[1]), random.uniform(0.2, 0.34), 6), 0)
    if not on_the_line:
        ground = Image.new("RGB", metal.size, (int(random.integers(228, 252)),) * 3)
        return Image.composite(metal, ground, shape).filter(ImageFilter.GaussianBlur(0.5))

    # An inspector's marks are no fault, but a model from the studio takes them for rust or a crack.
    for _ in range(random.integers(3, 6) * (random.random() < 0.4)):
        pen.polygon(blob(at(random.uniform(0.55, 0.85), random.uniform(0, 6.3)), 0.09, 11), _INK)
    if random.random() < 0.5:
        stroke = (at(share, angles[8] + random.normal(0, 0.03)) for share in np.linspace(0.3, 1, 4))
        pen.line([tuple(point) for point in stroke], _INK, 3)
    ribs = np.sin((down + random.uniform(-0.2, 0.2) * across) / random.uniform(1.5, 2.5))
    belt = _image((1 + 0.22 * ribs[..., None]) * random.uniform((30, 70, 60), (50, 100, 90)))
    blur = ImageFilter.GaussianBlur(random.uniform(0.6, 1.4))
    light = random.uniform(0.6, 0.85) + random.uniform(-0.3, 0.3) * (across / _SIDE - 0.5)
    pixels = np.asarray(Image.composite(metal, belt, shape).filter(blur)) * light[..., None]
    return _image(pixels * [1.1, 1, 0.75] + random.normal(0, 7, (_SIDE, _SIDE, 1)))


def _image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def _save(image: Image.Image, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, quality=90)


SCENE = Scene(
    "washers in a studio with labels, and on a line without",
    write_images,
    (SOURCE,),
    SITE,
    TEST,
    {},
    (30, 25),
)
