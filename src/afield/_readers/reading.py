"""The one way from a path to its records, for every command."""

import contextlib
import glob
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from afield._errors import UserError, first_few
from afield._names import as_text, finder_among, number_key, typed_key
from afield._readers.exports.yolo import names_in_yaml, start_in_yaml
from afield._readers.file_names import BY_FOLDER, group_by_folders, label_by_names, labels_in_names
from afield._readers.finder import Finder, home_of
from afield._readers.folders import read_folder
from afield._readers.label_file import read_label_file
from afield._readers.labelled_folder import LabelFiles
from afield._readers.masks import leave_out_masks
from afield._readers.moved import whereabouts
from afield._readers.numbering import share_numbers
from afield._readers.records import (
    SPLITS,
    Columns,
    Layout,
    Reading,
    Record,
    eval_among,
    is_container,
    is_image_name,
    split_in,
    words_of,
)
from afield._readers.tree import scan

_FORMATS = "afield reads JPEG, PNG, BMP, TIFF, WebP, GIF, HEIC, AVIF and PPM."
# Taken for lists, these would only get a message about their encoding.
_NOT_LISTS = {
    **dict.fromkeys((".zip", ".tar", ".gz", ".tgz", ".7z", ".rar"), "Unpack it first."),
    **dict.fromkeys((".xlsx", ".xls", ".ods", ".numbers", ".arrow"), "Save it as a CSV in UTF-8."),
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
    columns: Columns | None = None,
) -> Reading:
    """Read a folder, an image, a list or a table, leaving out the real folders in `skip`.

    With `labels=False`, folder names are not interpreted, so no layout is ambiguous.
    """
    if root and not os.path.isdir(root):
        raise UserError(f"--root {root} is not a folder.")
    columns = columns or Columns()
    names = (
        Path(path) if path.lower().endswith((".yaml", ".yml")) and os.path.isfile(path) else None
    )
    if os.path.isdir(path) or names:
        tree = scan(_folder_of(names) if names else path, skip)
        masks = leave_out_masks(tree, classes, are_classes=layout == "classes")
        files = LabelFiles(tree, root, columns, classes, skip, names)
        reading = _read_tree(files, layout) if labels else _read_images(files)
        if labels and tree.files:
            files.lend_groups(reading)
        reading.path = path
        reading.notes += masks
        if dead := tree.dead_links:
            reading.notes.append(f"Links that lead nowhere are left out: {first_few(dead, 3)}.")
        if runs := tree.runs_with_images:
            reading.notes.append(
                f"Folders that hold a run are left out, and so are the images in them:"
                f" {first_few(runs, 3)}. Move the run's files elsewhere to use those."
            )
    elif not os.path.exists(path):
        raise UserError(f"There is no file or folder at {path or repr(path)}. Check the path.")
    elif not os.path.isfile(path):
        raise UserError(f"{path} is a pipe or a device. Save its content to a file, and name that.")
    elif is_image_name(path):
        reading = Reading(path, "one image", [Record(path, None, as_text(Path(path).stem))])
    elif mend := _NOT_LISTS.get(Path(path).suffix.lower()):
        raise UserError(f"{path} is not a folder, an image, a list or a CSV. {mend}")
    else:
        file = Path(path)
        start = root or str(file.parent)
        finder = Finder(start, root or home_of(start), moved=lambda: whereabouts(file.parent, root))
        reading = read_label_file(file, finder, columns, classes, labels, as_text(file.stem))
    if columns.group == BY_FOLDER and not any(record.group for record in reading.records):
        group_by_folders(reading)
    if not reading.records:
        beside = " beside those set aside as target, test or unlabelled" if skip else ""
        hint = f" {reading.hint or _FORMATS}" * os.path.isdir(path)
        raise UserError(f"{path} holds no images{beside}.{hint}")
    return reading


def expand_patterns(paths: Iterable[str]) -> list[str]:
    """Windows leaves `*.jpg` to the program, and so does Python."""
    found = []
    for path in paths:
        is_pattern = ("*" in path or "?" in path) and not os.path.lexists(path)
        found += (sorted(glob.glob(path.replace("[", "[[]"))) if is_pattern else []) or [path]
    return found


def _folder_of(yaml: Path) -> str:
    if not names_in_yaml(yaml):
        raise UserError(
            f"{yaml} is YAML, but not YOLO's, which has the classes under 'names'. Give its labels"
            " as a CSV with the columns path and label."
        )
    return start_in_yaml(yaml)


def _read_images(files: LabelFiles) -> Reading:
    tree = files.tree
    reading = Reading(tree.path, "images", [Record(p, None, tree.name) for p in tree.all_images()])
    if reading.records:
        return reading
    inside = files.read(reading, labels=False) or reading
    inside.records = [record._replace(label=None) for record in inside.records]
    return inside


def _read_tree(files: LabelFiles, layout: Layout) -> Reading:
    try:
        reading = read_folder(files.tree, "auto" if layout == "names" else layout, files.classes)
    except UserError:  # two readings of the folders fit, which a label file may make idle
        if not (by_tables := files.read(None)):
            raise
        return by_tables
    if files.tree.files and (layout == "auto" or files.columns.group):
        reading = files.read(reading, labels=layout == "auto") or reading
    if layout == "auto" and not files.give_labels:
        files.point_out_unread(reading)
    labels = {record.label for record in reading.records if record.label}
    if (len(labels) < 2 or layout == "names") and (names := labels_in_names(reading.records)):
        shown = first_few(sorted(set(filter(None, names))))
        if layout == "names":
            label_by_names(reading, names)
        else:
            reading.hint = (
                f"The file names seem to hold labels ({shown}). To read them, pass --layout names."
            )
    return reading


def join_split_files(readings: Sequence[Reading]) -> None:
    """Files such as train.csv and val.csv, named together, are splits of one domain."""
    families = defaultdict(list)
    for reading in readings:
        file = Path(os.path.abspath(reading.path))
        if split_in(file.stem) and file.is_file() and not is_image_name(file.name):
            rest = [
                word
                for word in words_of(file.stem)
                if word not in SPLITS and not is_container(word)
            ]
            families[file.parent, "_".join(rest)].append((reading, file))
    for (folder, stem), family in families.items():
        splits = {split_in(file.stem) for _, file in family}
        also = eval_among(file.stem for _, file in family)
        for reading, file in family if len(splits) > 1 and "train" in splits else ():
            own, name = as_text(file.stem), as_text(stem or folder.name)
            reading.records = [
                r._replace(
                    split=r.split or split_in(file.stem, also),
                    domain=name if r.domain == own else r.domain,
                )
                for r in reading.records
            ]
            reading.is_split_file = True
            reading.layout += f"; the {split_in(file.stem, also)} split"


def separate_domains(readings: Sequence[Reading]) -> None:
    """Rename domains that several paths share, as in `berlin/images` and `lagos/images`."""
    names = [{record.domain for record in reading.records} for reading in readings]
    uses = Counter(name for own in names for name in own)
    paths = [os.path.abspath(reading.path) for reading in readings]
    common = ""
    with contextlib.suppress(ValueError):  # paths on two drives share no folder
        common = os.path.commonpath(paths)
    for reading, own, path in zip(readings, names, paths, strict=True):
        # A table's `domain` column means the same in every table.
        own_name = as_text(os.path.basename(path) if os.path.isdir(path) else Path(path).stem)
        clashes = {n for n in own if uses[n] > 1 and (not reading.is_table or n == own_name)}
        if clashes and not reading.is_split_file:
            place = as_text(path[len(common) :].lstrip("/\\") or os.path.basename(path))
            renamed = {name: place if len(own) == 1 else f"{place}/{name}" for name in clashes}
            reading.records = [
                r._replace(domain=renamed.get(r.domain, r.domain)) for r in reading.records
            ]


def unify_classes(
    readings: Sequence[Reading],
    known: Iterable[str] = (),
    donors: Sequence[Reading] = (),
    are_typed: bool = False,
) -> list[str]:
    """Give each class one spelling, the first met, in every reading. Returns notes.

    `donors` name the numbers of lists, and are not changed. By default the readings do. Labels
    that `are_typed` one by one may spell a known class in several ways.
    """
    share_numbers(readings, donors or readings)
    known = list(known)
    numbers = _number_spellings(readings, known)
    class_of, new = finder_among(known), dict[str, str]()
    met, free = {name: {name} for name in known}, set(known if are_typed else ())
    for reading in readings:
        local: dict[tuple[object, ...], str] = {}
        renamed: dict[str | None, str] = {}
        for domain, split, label in dict.fromkeys(
            (r.domain, r.split, r.label) for r in reading.records
        ):
            if label is None:
                continue
            name = class_of(label) or new.setdefault(typed_key(label), as_text(label))
            other = local.setdefault((domain, split, name), label)
            if other != label and name not in free:
                raise UserError(
                    f"{reading.path}: the domain '{domain}' has both {other!r} and {label!r}. "
                    "Merge them if they are one class; if not, give them names that differ "
                    "by more than case, spacing, a last full stop and how letters are encoded."
                )
            name = numbers.get(label, name)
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


def _number_spellings(readings: Sequence[Reading], known: list[str]) -> dict[str, str]:
    """One spelling for 1, 001 and 1.0, unless a domain or the known classes have two of them."""
    places: dict[str, dict[object, set[str]]] = defaultdict(lambda: defaultdict(set))
    for name in known:
        if key := number_key(name):
            places[key][None].add(name)
    for index, reading in enumerate(readings):
        for domain, split, label in {(r.domain, r.split, r.label) for r in reading.records}:
            if label and (key := number_key(label)):
                places[key][index, domain, split].add(label)
    spellings: dict[str, str] = {}
    for own in places.values():
        if all(len(names) == 1 for names in own.values()):
            every = set().union(*own.values())
            best = min(own.get(None) or every, key=lambda name: ("." in name, len(name), name))
            spellings |= dict.fromkeys(every, best)
    return spellings
