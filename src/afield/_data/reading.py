"""The one way from a path to its records, for every command."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from afield._data.folders import read_folder
from afield._data.lists import read_list
from afield._data.records import Layout, Reading, Record, as_text, class_key, is_image_name
from afield._data.tree import scan
from afield._errors import UserError, first_few


def read_path(
    path: str,
    *,
    root: str | None = None,
    layout: Layout = "auto",
    classes: Collection[str] = (),
    skip: Collection[str] = (),
    labels: bool = True,
) -> Reading:
    """Read a folder, an image, a list or a table, leaving out the real folders in `skip`.

    With `labels=False`, folder names are not interpreted, so no layout is ambiguous.
    """
    if root and not os.path.isdir(root):
        raise UserError(f"--root {root} is not a folder.")
    if os.path.isdir(path):
        tree = scan(path, skip)
        if labels:
            reading = read_folder(tree, layout, classes)
        else:
            reading = Reading(
                path, "images", [Record(p, None, tree.name) for p in tree.all_images()]
            )
    elif not os.path.isfile(path):
        raise UserError(f"There is no file or folder at {path or repr(path)}. Check the path.")
    elif is_image_name(path):
        reading = Reading(path, "one image", [Record(path, None, as_text(Path(path).stem))])
    else:
        reading = read_list(Path(path), root)
    if not reading.records:
        beside = " beside those set aside as target, test or unlabelled" if skip else ""
        raise UserError(
            f"{path} holds no images{beside}. afield reads JPEG, PNG, BMP, TIFF, WebP, GIF and"
            " HEIC."
        )
    return reading


def separate_domains(readings: Sequence[Reading]) -> None:
    """Rename domains that several paths share, as in `berlin/images` and `lagos/images`."""
    names = [{record.domain for record in reading.records} for reading in readings]
    uses = Counter(name for own in names for name in own)
    paths = [os.path.abspath(reading.path) for reading in readings]
    for reading, own, path in zip(readings, names, paths, strict=True):
        # A table's `domain` column means the same in every table.
        own_name = as_text(Path(path).stem)
        clashes = {n for n in own if uses[n] > 1 and (reading.layout != "a table" or n == own_name)}
        if clashes:
            place = as_text(os.path.relpath(path, os.path.commonpath(paths)))
            renamed = {name: place if len(own) == 1 else f"{place}/{name}" for name in clashes}
            reading.records = [
                r._replace(domain=renamed.get(r.domain, r.domain)) for r in reading.records
            ]


def unify_classes(readings: Sequence[Reading], known: Iterable[str] = ()) -> list[str]:
    """Give each class one spelling, the first met, in every reading. Returns notes."""
    _share_list_numbers(readings)
    spelling = {class_key(name): name for name in known}
    merged: dict[str, set[str]] = {}
    for reading in readings:
        local: dict[tuple[object, ...], str] = {}
        renamed: dict[str | None, str] = {}
        for domain, split, label in dict.fromkeys(
            (r.domain, r.split, r.label) for r in reading.records
        ):
            if label is None:
                continue
            key = class_key(label)
            if (other := local.setdefault((domain, split, key), label)) != label:
                raise UserError(
                    f"{reading.path}: the domain '{domain}' has both '{other}' and '{label}'. "
                    "Merge them if they are one class; if not, give them names that differ "
                    "by more than case and spacing."
                )
            if spelling.setdefault(key, label) != label:
                renamed[label] = spelling[key]
                merged.setdefault(spelling[key], set()).add(f"'{label}'")
        if renamed:
            reading.records = [
                r._replace(label=renamed.get(r.label, r.label)) for r in reading.records
            ]
    return [
        f"{first_few(sorted(others))} and '{name}' are read as one class."
        for name, others in merged.items()
    ]


def _share_list_numbers(readings: Sequence[Reading]) -> None:
    """A list whose folders do not name its numbers takes the names that other lists agree on."""
    pairs = {pair for reading in readings for pair in reading.numbered.items()}
    if len({(number, class_key(name)) for number, name in pairs}) != len(dict(pairs)):
        return
    names: dict[str | None, str | None] = {None: None, **dict(sorted(pairs))}
    for reading in readings:
        unnamed = reading.layout.startswith("a list") and not reading.numbered
        if pairs and unnamed and all(record.label in names for record in reading.records):
            reading.records = [r._replace(label=names[r.label]) for r in reading.records]
            reading.layout = "a list, with class names from the other lists"
