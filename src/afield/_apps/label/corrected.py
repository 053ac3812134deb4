"""A recipe that repeats a run with some of its source labels corrected.

It lists the images as the run read and split them, so a changed label moves no image to another
split, and the user's folders and tables stay as they are.
"""

import csv
import io
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

import tomli_w

from afield._config.recipes import read_recipe
from afield._files import explaining_write_errors, write_atomically
from afield._store import formats
from afield._store.dataset import Dataset, Item
from afield._store.label_files import inert_label
from afield._store.run_folder import CONFIG

SOURCES, _RECIPE = "corrected-sources.csv", "corrected.toml"
_TEST, _SITES = "corrected-test.csv", "corrected-sites"
# The settings under [data] whose work the tables already hold.
_APPLIED = (
    *("root", "layout", "image_column", "label_column", "group"),
    *("classes", "labels_per_class", "unlabeled", "validation_sets"),
)


def write(run: Path, dataset: Dataset, corrections: Mapping[str, str]) -> Path:
    """`corrections` are labels by digest. Returns the recipe."""
    tables = read_recipe(str(run / CONFIG))
    data = {key: value for key, value in tables["data"].items() if key not in _APPLIED}
    place = {domain: n for n, domain in enumerate(dataset.domains)}
    train = sorted(dataset.train, key=lambda image: place[image.domain])
    rows = [
        (image._replace(label=corrections.get(image.digest, image.label)), split)
        for split, images in (("train", train), ("validation", dataset.validation))
        for image in images
    ]
    rows += [(image, "train") for image in dataset.unlabeled]
    if not data.get("test"):  # they are the sources' own test split
        rows += [(image, "test") for image in dataset.test]
    _write_table(run / SOURCES, rows)
    data |= {"sources": [SOURCES], "label_kind": "classes"}
    if any(image.group for image, _ in rows):
        data["group"] = "group"
    if data.get("test"):
        _write_table(run / _TEST, [(image, None) for image in dataset.test])
        data["test"] = [_TEST]
    if data.get("target"):
        data["target"] = [_write_site(run, dataset, site) for site in dataset.sites]
    recipe = {"format": formats.RECIPE.version, **tables, "data": data}
    write_atomically(run / _RECIPE, tomli_w.dumps(recipe))
    return run / _RECIPE


def remove(run: Path) -> None:
    with explaining_write_errors(run):
        for name in (_RECIPE, SOURCES, _TEST):
            (run / name).unlink(missing_ok=True)
        if (run / _SITES).is_dir():
            shutil.rmtree(run / _SITES)


def _write_site(run: Path, dataset: Dataset, site: str) -> str:
    """Returns the table's path in the run. A site is named after its table."""
    name = (
        "/".join([_SITES, *(own for own in re.split(r"[/\\:]", site) if own.strip("."))]) + ".csv"
    )
    with explaining_write_errors(run / name):
        (run / name).parent.mkdir(parents=True, exist_ok=True)
    _write_table(run / name, [(image, None) for image in dataset.target if image.site == site])
    return name


def _write_table(path: Path, rows: Sequence[tuple[Item, str | None]]) -> None:
    """Each row is an image and its split. Empty columns are left out."""
    columns = {
        name: [inert_label(getattr(image, name) or "") for image, _ in rows]
        for name in ("label", "domain", "group")
    }
    columns = {"path": [i.path for i, _ in rows], **columns, "split": [s or "" for _, s in rows]}
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    table = io.StringIO()
    csv.writer(table).writerows([filled, *zip(*filled.values(), strict=True)])
    write_atomically(path, table.getvalue())
