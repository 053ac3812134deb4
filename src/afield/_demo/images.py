"""Drawn washers with faults, in a studio's light and on a dim production line."""

import csv
from collections.abc import Collection
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

SOURCE, SITE, TEST, MIXED = "studio", "line", "line-test", "mixed"
GOOD, FAULTS = "good", ("chipped", "cracked", "rusty")
_COUNTS = {SOURCE: 120, SITE: 120, TEST: 60}
_MIXED, _SIDE, _DRAWN = 90, 224, 448  # drawn larger, so that the edges come out smooth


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
    centre, radius = _DRAWN * random.uniform(0.46, 0.54, 2), _DRAWN * random.uniform(0.35, 0.41)

    def at(share: float, angle: float) -> np.ndarray:
        return np.asarray(centre + share * radius * np.array([np.cos(angle), np.sin(angle)]))

    def blob(middle: np.ndarray, size: float, corners: int) -> list[float]:
        angles = np.linspace(0, 2 * np.pi, corners, endpoint=False)
        reach = size * radius * random.uniform(0.7, 1.2, (corners, 1))
        return [*(middle + reach * np.column_stack([np.cos(angles), np.sin(angles)])).ravel()]

    down, across = np.mgrid[:_DRAWN, :_DRAWN].astype(np.float32)
    out, turn = (
        np.hypot(across - centre[0], down - centre[1]),
        np.arctan2(down - centre[1], across - centre[0]),
    )
    grooves = random.normal(0, 0.02, _DRAWN)[out.astype(int)]
    shine = 0.66 + 0.14 * np.cos(2 * turn + random.uniform(0, 6.3)) + grooves
    metal = Image.fromarray((shine[..., None] * [238, 242, 250]).clip(0, 255).astype(np.uint8))
    shape = Image.fromarray(((out < radius) & (out > 0.42 * radius)).astype(np.uint8) * 255)
    pen, angles = ImageDraw.Draw(metal), random.permutation(9) * 0.698 + random.uniform(0, 6.3)
    for angle in angles[2 : 2 + spots]:
        colour = tuple(random.integers((135, 62, 20), (170, 85, 40)).tolist())
        pen.polygon(blob(at(random.uniform(0.6, 0.82), angle), 0.11, 11), colour)
    if "cracked" in faults:
        path = (
            at(share, angles[0] + random.normal(0, 0.07)) for share in np.linspace(0.4, 1.03, 7)
        )
        pen.line(
            [tuple(point) for point in path], (25, 25, 28), int(random.integers(6, 11)), "curve"
        )
    if "chipped" in faults:
        ImageDraw.Draw(shape).polygon(blob(at(1, angles[1]), random.uniform(0.26, 0.36), 6), 0)

    ground = np.full((_DRAWN, _DRAWN, 3), random.uniform(232, 250))
    if on_the_line:
        ribs = np.sin((down + random.uniform(-0.2, 0.2) * across) / random.uniform(3, 5))
        ground = (1 + 0.22 * ribs[..., None]) * random.uniform((30, 70, 60), (50, 100, 90))
    image = Image.composite(metal, Image.fromarray(ground.astype(np.uint8)), shape).reduce(2)
    if not on_the_line:
        return image
    light = random.uniform(0.6, 0.85) + random.uniform(-0.3, 0.3) * (
        across[::2, ::2, None] / _DRAWN - 0.5
    )
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(random.uniform(0.6, 1.5)))) * light
    pixels = pixels * [1.1, 1, 0.75] + random.normal(0, 7, (_SIDE, _SIDE, 1))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def _save(image: Image.Image, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, quality=90)
