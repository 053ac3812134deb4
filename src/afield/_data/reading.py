"""The one way from a path to its records, for every command."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from afield._data.folders import read_folder
from afield._data.lists import read_list
from afield._data.numbering import share_numbers
from afield._data.records import Layout, Reading, Record, as_text, class_key, is_image_name
from afield._data.tree import scan
from afield._errors import UserError, first_few

_FORMATS = "afield reads JPEG, PNG, BMP, TIFF, WebP, GIF, HEIC, AVIF and PPM."
# Taken for lists, these would only get a message about their encoding.
_NOT_LISTS = {
    **dict.fromkeys((".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"), "Unpack it first."),
    **dict.fromkeys((".xlsx", ".xls", ".ods", ".parquet"), "Save it as a CSV in UTF-8."),
    **dict.fromkeys((".dcm", ".dng", ".cr2", ".nef", ".svg", ".pdf", ".mp4", ".mov"), _FORMATS),
}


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
        if dead := tree.dead_links:
            reading.notes.append(f"Links that lead nowhere are left out: {first_few(dead, 3)}.")
    elif not os.path.exists(path):
        raise UserError(f"There is no file or folder at {path or repr(path)}. Check the path.")
    elif not os.path.isfile(path):
        raise UserError(f"{path} is a pipe or a device. Save its content to a file, and name that.")
    elif is_image_name(path):
        reading = Reading(path, "one image", [Record(path, None, as_text(Path(path).stem))])
    elif mend := _NOT_LISTS.get(Path(path).suffix.lower()):
        raise UserError(f"{path} is not a folder, an image, a list or a CSV. {mend}")
    else:
        reading = read_list(Path(path), root, classes, labels)
    if not reading.records:
        beside = " beside those set aside as target, test or unlabelled" if skip else ""
        hint = f" {_FORMATS} A list or CSV is read when you name it." * os.path.isdir(path)
        raise UserError(f"{path} holds no images{beside}.{hint}")
    return reading


def separate_domains(readings: Sequence[Reading]) -> None:
    """Rename domains that several paths share, as in `berlin/images` and `lagos/images`."""
    names = [{record.domain for record in reading.records} for reading in readings]
    uses = Counter(name for own in names for name in own)
    paths = [os.path.abspath(reading.path) for reading in readings]
    common = os.path.commonpath(paths) if max(uses.values(), default=0) > 1 else ""
    for reading, own, path in zip(readings, names, paths, strict=True):
        # A table's `domain` column means the same in every table.
        own_name = as_text(Path(path).stem)
        is_table = reading.layout.startswith("a table")
        clashes = {name for name in own if uses[name] > 1 and (not is_table or name == own_name)}
        if clashes:
            place = as_text(os.path.relpath(path, common) if path != common else Path(path).name)
            renamed = {name: place if len(own) == 1 else f"{place}/{name}" for name in clashes}
            reading.records = [
                r._replace(domain=renamed.get(r.domain, r.domain)) for r in reading.records
            ]


def unify_classes(
    readings: Sequence[Reading], known: Iterable[str] = (), donors: Sequence[Reading] = ()
) -> list[str]:
    """Give each class one spelling, the first met, in every reading. Returns notes.

    `donors` name the numbers of lists, and are not changed. By default the readings do.
    """
    share_numbers(readings, donors or readings)
    spelling = {class_key(name): name for name in known}
    met = {name: {name} for name in spelling.values()}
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
                    f"{reading.path}: the domain '{domain}' has both {other!r} and {label!r}. "
                    "Merge them if they are one class; if not, give them names that differ "
                    "by more than case, spacing and how accents are encoded."
                )
            name = spelling.setdefault(key, as_text(label))
            met.setdefault(name, set()).add(label)
            if name != label:
                renamed[label] = name
        if renamed:
            reading.records = [
                r._replace(label=renamed.get(r.label, r.label)) for r in reading.records
            ]
    return [
        f"{first_few(map(repr, sorted(own - {name})))} and '{name}' are read as one class."
        for name, own in met.items()
        if len(own) > 1
    ]
