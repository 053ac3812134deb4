"""A folder that holds its own label files, as data sets are exported and downloaded."""

import os
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from afield._data.columns import NoImageColumn
from afield._data.finder import Finder
from afield._data.label_file import MissingImages, read_label_file
from afield._data.records import (
    WRAPPERS,
    Columns,
    Reading,
    Record,
    as_text,
    class_key,
    is_container,
    number_key,
    split_in,
    words_of,
)
from afield._data.tree import Folder
from afield._errors import UserError, first_few

_USUAL = {"metadata", "classes", "labels", "label", "annotations", "groundtruth"}
_MOST_UNUSUAL = 20  # other tables in a tree; more are notes on single images


def with_label_files(
    tree: Folder,
    by_folders: Reading | None,
    root: str | None,
    columns: Columns,
    classes: Collection[str],
    labels: bool = True,
) -> Reading | None:
    """The reading that the tree's label files give, or else that of its folders, if any.

    With `labels=False`, the files never overrule the folders' classes.
    """
    images = list(tree.all_images())
    folder_labels = {r.label for r in by_folders.records if r.label} if by_folders else set()
    has_classes = not all(map(is_container, folder_labels))
    notes: list[str] = []
    finder = Finder(root) if root else Finder(tree.path, images=images)
    parts = _disjoint(
        list(_readings(tree, finder, root, columns, classes, has_classes, notes)), notes
    )
    if not any(record.label for part in parts for record in part.records):
        if not images and parts:
            return _joined(tree, parts, [], notes)
        if by_folders:
            by_folders.hint = " ".join(
                filter(None, [*notes, *(f"{p.path}: {p.hint}" for p in parts if p.hint)])
            )
            by_folders.notes += [by_folders.hint] * (bool(by_folders.hint) and not has_classes)
        return by_folders
    by_tables = _joined(tree, parts, images, notes)
    if not by_folders or not has_classes or (labels and columns.label):
        return by_tables

    files = first_few((part.path for part in parts), 3)
    from_folders = {os.path.normpath(record.path): record.label for record in by_folders.records}
    pairs = {
        (own, _key(record.label))
        for record in by_tables.records
        if record.label and (own := from_folders.get(record.path))
    }
    pair_off = len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs}) > 1
    if pair_off:
        return _enriched(by_folders, by_tables, files)
    is_meant = all(part.names_labels and _is_usual(Path(part.path)) for part in parts)
    if (
        labels
        and is_meant
        and not {_key(name) for name in folder_labels} & {label for _, label in pairs}
    ):
        by_tables.notes.append(
            f"The labels come from {files}. If the folders are the classes"
            f" ({first_few(sorted(folder_labels))}), pass --layout classes."
        )
        return by_tables
    by_folders.notes.append(
        f"The classes come from the folders, and {files} labels the images otherwise. To use"
        " those labels, name that file."
    )
    return by_folders


def _readings(
    tree: Folder,
    finder: Finder,
    root: str | None,
    columns: Columns,
    classes: Collection[str],
    has_classes: bool,
    notes: list[str],
) -> Iterator[Reading]:
    files = [Path(path) for path in tree.tables if "submission" not in Path(path).stem.lower()]
    usual = [file for file in files if _is_usual(file)]
    others = [file for file in files if not _is_usual(file) and file.suffix.lower() != ".txt"]
    for file in usual + (others if len(others) <= _MOST_UNUSUAL else []):
        own = finder if root else finder.sharing(str(file.parent))
        within = os.path.relpath(file.parent, tree.path)
        split = split_in(file.stem) or split_in(within)
        places = [
            p
            for p in Path(within).parts
            if not split_in(p) and p.lower() not in (*WRAPPERS, *_USUAL)
        ]
        domain = as_text(places[-1]) if places else tree.name
        try:
            reading = read_label_file(file, own, columns, classes, True, domain, split)
        except UserError as error:
            is_text = file.suffix.lower() in (".txt", ".json")  # which is as often something else
            is_unrelated = isinstance(error, NoImageColumn | MissingImages)
            if not has_classes and not is_unrelated and not is_text and file in usual:
                raise
            if not has_classes and (file in usual or not is_text):
                notes.append(str(error))
            continue
        if reading.records and not reading.is_predictions:
            yield reading


def _is_usual(file: Path) -> bool:
    return bool(_USUAL.intersection(words_of(file.stem)) or split_in(file.stem)) or (
        file.suffix.lower() == ".parquet"
    )


def _disjoint(readings: list[Reading], notes: list[str]) -> list[Reading]:
    """Of files that list the same images, the one that says most."""

    def worth(reading: Reading) -> tuple[bool, ...]:
        splits = {record.split for record in reading.records}
        has_labels = any(record.label for record in reading.records)
        return has_labels, len(splits) > 1, None not in splits, _is_usual(Path(reading.path))

    kept: list[Reading] = []
    owners: dict[str, tuple[Reading, str | None]] = {}
    for reading in sorted(readings, key=lambda own: (worth(own), len(own.records)), reverse=True):
        shared = [(owners[r.path], r.label) for r in reading.records if r.path in owners]
        rival = shared[0][0][0] if shared else reading
        are_splits = {r.split for r in rival.records}.isdisjoint(r.split for r in reading.records)
        if 2 * len(shared) <= len(reading.records) or (
            are_splits and all(worth(own)[2] for own in (rival, reading))
        ):
            kept.append(reading)
            owners |= {record.path: (reading, record.label) for record in reading.records}
        elif worth(rival) == worth(reading) and any(
            a and b and _key(a) != _key(b) for (_, a), b in shared
        ):
            raise UserError(
                f"{rival.path} and {reading.path} give the same images different labels. Name the"
                " one to use, in place of their folder."
            )
        else:
            notes.append(f"{reading.path} is not used: {rival.path} lists the same images.")
    return sorted(kept, key=lambda own: (own.records[0].split != "train", own.path))


def _joined(tree: Folder, parts: list[Reading], images: list[str], notes: list[str]) -> Reading:
    records = [record for part in parts for record in part.records]
    if len(domains := {record.domain for record in records}) == 1:
        domain = domains.pop()
    else:
        domain = tree.name
    listed = {os.path.normpath(record.path) for record in records}
    rest = [path for path in map(os.path.normpath, images) if path not in listed]
    notes = [note for part in parts for note in part.notes] + notes
    if rest:
        notes.append(
            f"Images in no label file have no label ({len(rest):,}): {first_few(rest, 3)}."
        )
    first = parts[0]
    more = f", and likewise {first_few((part.path for part in parts[1:]), 4)}" * (len(parts) > 1)
    return replace(
        first,
        path=tree.path,
        layout=f"labelled by {first.path}, {first.layout}{more}",
        records=records + [Record(path, None, domain) for path in rest],
        notes=notes,
        likely_groups=list(Counter(name for part in parts for name in part.likely_groups)),
    )


def _enriched(by_folders: Reading, by_tables: Reading, files: str) -> Reading:
    """Folders and files agree on the classes. The files may add splits and groups."""
    rows = {record.path: record for record in by_tables.records}
    splits = len({record.split for record in by_tables.records} - {None}) > 1
    records = [
        own._replace(split=own.split or (row.split if splits else None), group=row.group)
        if (row := rows.get(os.path.normpath(own.path)))
        else own
        for own in by_folders.records
    ]
    if records != by_folders.records:
        by_folders.layout += f", with splits or groups from {files}"
    return replace(
        by_folders,
        records=records,
        likely_groups=by_tables.likely_groups,
        columns=by_tables.columns,
    )


def _key(label: str) -> str:
    return number_key(label) or class_key(label)
