"""A folder that holds its own label files, as data sets are exported and downloaded."""

import contextlib
import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from afield._errors import UserError, first_few
from afield._names import as_text, number_key
from afield._readers.columns.groups import is_the_class
from afield._readers.columns.labels import NO_LABEL_COLUMN
from afield._readers.columns.picker import NoImageColumn
from afield._readers.documents import UnsafeXml
from afield._readers.exports.export import Export
from afield._readers.exports.sidecars import read_sidecars
from afield._readers.finder import Finder, home_of
from afield._readers.label_file import MissingImages, load_label_file, read_label_file
from afield._readers.records import (
    WRAPPERS,
    Columns,
    Reading,
    Record,
    Split,
    eval_among,
    is_container,
    split_in,
    words_of,
)
from afield._readers.tables import cell_key
from afield._readers.tree import Folder
from afield._readers.unread.comparison import agree
from afield._readers.unread.search import how_to_choose, how_to_label, unread_files

_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet")
_SIDECARS = (".xml", ".txt")  # or else label files like the others
_USUAL = {"metadata", "classes", "labels", "label", "annotations", "groundtruth"}
_MOST_UNUSUAL = 20  # other tables in a tree; more are notes on single images


@dataclass
class LabelFiles:
    """The label files of one tree."""

    tree: Folder
    root: str | None
    columns: Columns
    classes: Collection[str]
    skip: Collection[str] = ()  # real paths that have another role
    names: Path | None = None  # YOLO's YAML file, if the user named that
    give_labels: bool = field(default=False, init=False)  # and the folders do not
    _found: list[Reading] | None = field(default=None, init=False)
    _meant: set[str] = field(default_factory=set, init=False)  # which may overrule the folders
    _exports: set[str] = field(default_factory=set, init=False)
    _agreeing: set[str] = field(default_factory=set, init=False)
    _opposing: list[str] = field(default_factory=list, init=False)
    _sidecars: set[str] = field(default_factory=set, init=False)

    def read(self, by_folders: Reading | None, labels: bool = True) -> Reading | None:
        """The reading that the files give, or else that of the folders, if any.

        With `labels=False`, the files never overrule the folders' classes.
        """
        images = list(self.tree.all_images())
        folder_labels = _labels_of(by_folders) if by_folders else set()
        has_classes = not all(map(is_container, folder_labels))
        has_classes &= not (self.columns.kind and any(map(_is_usual_table, self.tree.files)))
        notes: list[str] = []
        self._found = list(self._readings(images, has_classes, notes))
        parts = _disjoint(self._found, notes)
        if not any(part.several or _labels_of(part) for part in parts):
            if not images and parts:
                return _joined(self.tree, parts, [], notes)
            if by_folders:
                self._opposing = [part.path for part in parts if part.problem]
                if has_classes and len(folder_labels) > 1:  # then a table needs no labels
                    notes, parts = [], [p for p in parts if NO_LABEL_COLUMN not in p.hint]
                by_folders.hint = " ".join(
                    [*notes, *(f"{p.path}: {p.hint}" for p in parts if p.hint)]
                )
                if not has_classes:
                    by_folders.task = next((part.task for part in parts if part.task), "")
                by_folders.notes += [by_folders.hint] * (bool(by_folders.hint) and not has_classes)
            return by_folders
        by_tables = _joined(self.tree, parts, images, notes)
        if by_folders and has_classes and not (labels and self.columns.label):
            return self._either(by_folders, by_tables, parts, labels)
        self.give_labels = True
        return by_tables

    def lend_groups(self, reading: Reading) -> None:
        """From any table that has them, whatever gave the labels."""
        if any(record.group for record in reading.records):
            return
        if self._found is None:
            with contextlib.suppress(UserError):  # --layout is the way past a faulty file
                self._found = list(self._readings(list(self.tree.all_images()), True, []))
        tables = self._found or []
        reading.columns = reading.columns or [name for own in tables for name in own.columns]
        if not (lenders := [own for own in tables if any(r.group for r in own.records)]):
            return
        lenders = [own for own in lenders if own.likely_groups == lenders[0].likely_groups]
        given = {r.path: r.group for own in lenders for r in own.records if r.group}
        groups = [given.get(os.path.normpath(record.path)) for record in reading.records]
        labels = [record.label for record in reading.records]
        if any(groups) and (self.columns.group or not is_the_class(groups, labels)):
            pairs = zip(reading.records, groups, strict=True)
            reading.records = [record._replace(group=group) for record, group in pairs]
            reading.likely_groups = lenders[0].likely_groups
            reading.layout += f", with groups from {first_few((own.path for own in lenders), 3)}"

    def point_out_unread(self, by_folders: Reading) -> None:
        """Where a file's labels would go unused. That stops a run that learns the classes."""
        paths = [path for path in self.tree.files if path not in self._agreeing]
        if len(_labels_of(by_folders)) < 2:
            if not self.classes and not by_folders.hint:
                by_folders.hint = how_to_label(by_folders, paths)
        elif not self.classes:
            unread = self._opposing or unread_files(by_folders, paths, self.skip)
            by_folders.problem = how_to_choose(by_folders, unread) if unread else ""

    def _either(
        self, by_folders: Reading, by_tables: Reading, parts: list[Reading], labels: bool
    ) -> Reading:
        files = first_few((part.path for part in parts), 3)
        homes = {os.path.normpath(record.path): record.label for record in by_folders.records}
        pairs = {
            (own, record.label)
            for record in by_tables.records
            if record.label and (own := homes.get(record.path))
        }
        folders, given = _labels_of(by_folders), _labels_of(by_tables)
        given |= {name for cell in by_tables.several for name in cell.split(";")}
        known, in_folders, in_files = (
            set(map(cell_key, own)) for own in (self.classes, folders, given)
        )
        says_more = len(given) > 1 or len(folders) == 1 or bool(known & in_files)
        is_meant = all(part.path in self._meant for part in parts) or (
            known & in_files and not known & in_folders
        )
        fits_less = known & in_folders and not known & in_files
        overrules = labels and is_meant and says_more and in_folders.isdisjoint(in_files)
        overrules = overrules and not fits_less
        # A tool's names are the user's own, even if each folder happens to hold one class.
        is_named = all(part.path in self._exports for part in parts) and not any(
            map(number_key, given)
        )
        if agree(pairs) and not (overrules and is_named):
            self._agreeing |= {part.path for part in parts} | self._sidecars
            return _enriched(by_folders, by_tables, files)
        if overrules:
            by_tables.notes += [
                f"The labels come from {files}. If the folders are the classes"
                f" ({first_few(sorted(folders))}), pass --layout classes."
            ] * (len(folders) > 1)
            by_tables.has_class_folders = len(folders) > 1
            self.give_labels = True
            return by_tables
        if labels and says_more and all(part.names_labels for part in parts):
            self._opposing = [part.path for part in parts if part.several or _labels_of(part)]
        by_folders.notes.append(
            f"The classes come from the folders, and {files} labels the images otherwise. To use"
            " those labels, name that file."
        )
        return by_folders

    def _readings(
        self, images: list[str], has_classes: bool, notes: list[str]
    ) -> Iterator[Reading]:
        tree, root = self.tree, self.root
        if root or (not images and home_of(tree.path) != tree.path):
            finder = Finder(root or home_of(tree.path))
        else:
            finder = Finder(tree.path, images=images)
        try:
            yield from self._read_sidecars(finder, images)
        except UserError as error:
            if not has_classes or isinstance(error, UnsafeXml):
                raise
        if self.names:
            return
        files = [
            Path(path)
            for path in tree.files
            if path.lower().endswith(_TABLES + _SIDECARS) and path not in self._sidecars
        ]
        files = [file for file in files if "submission" not in file.stem.lower()]
        usual = [file for file in files if _is_usual(file)]
        for kind in ((".xml",), _TABLES):
            others = [f for f in files if f.suffix.lower() in kind and not _is_usual(f)]
            usual += others if len(others) <= _MOST_UNUSUAL else []
        also = eval_among(os.path.relpath(file, tree.path) for file in usual)
        for file in usual:
            try:
                reading = self._read_file(
                    file, finder if root else finder.sharing(str(file.parent)), also
                )
            except UserError as error:
                is_text = file.suffix.lower() in (".txt", ".json", ".xml")  # often something else
                is_unrelated = isinstance(error, NoImageColumn | MissingImages)
                must_hold = not has_classes and not is_unrelated and not is_text
                if _is_usual(file) and (must_hold or isinstance(error, UnsafeXml)):
                    raise
                if not has_classes and (_is_usual(file) or not is_text or str(file) in self._meant):
                    notes.append(str(error))
                continue
            if reading.records and not reading.is_predictions:
                yield reading

    def _read_sidecars(self, finder: Finder, images: list[str]) -> Iterator[Reading]:
        tree = self.tree
        if not any(path.lower().endswith(_SIDECARS) for path in tree.files):
            return
        found = read_sidecars(tree.path, tree.name, tree.files, images or finder.images, self.names)
        if found:
            self._sidecars, table = found.files, found.export
            reading = read_label_file(
                table.file, Finder("."), self.columns, self.classes, True, tree.name, content=table
            )
            reading.notes += found.notes
            self._meant |= {reading.path} if found.lie_apart or self.names else set()
            self._exports.add(reading.path)
            yield reading

    def _read_file(self, file: Path, finder: Finder, also: Mapping[str, Split]) -> Reading:
        within = os.path.relpath(file.parent, self.tree.path)
        split = split_in(file.stem, also) or split_in(within, also)
        places = [
            p
            for p in Path(within).parts
            if not split_in(p) and p.lower() not in (*WRAPPERS, *_USUAL)
        ]
        domain = as_text(places[-1]) if places else self.tree.name
        content = load_label_file(file, finder, self.columns)
        if isinstance(content, Export):
            self._meant.add(str(file))
            self._exports.add(str(file))
        reading = read_label_file(
            file, finder, self.columns, self.classes, True, domain, split, content
        )
        if reading.names_labels and _is_usual(file):
            self._meant.add(str(file))
        return reading


def _labels_of(reading: Reading) -> set[str]:
    return {record.label for record in reading.records if record.label}


def _is_usual_table(path: str) -> bool:
    return path.lower().endswith(_TABLES) and _is_usual(Path(path))


def _is_usual(file: Path) -> bool:
    return bool(_USUAL.intersection(words_of(file.stem)) or split_in(file.stem)) or (
        file.suffix.lower() == ".parquet"
    )


def _disjoint(readings: list[Reading], notes: list[str]) -> list[Reading]:
    """Of files that list the same images, the one that says most."""

    def worth(reading: Reading) -> tuple[bool, ...]:
        splits = {record.split for record in reading.records}
        has_labels = bool(reading.several or _labels_of(reading))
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
            a and b and cell_key(a) != cell_key(b) for (_, a), b in shared
        ):
            raise UserError(
                f"{rival.path} and {reading.path} give the same images different labels. Name the"
                " one to use, in place of their folder."
            )
        elif _labels_of(reading) or not any(record.group for record in reading.records):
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
        several=sum((Counter(part.several) for part in parts), Counter[str]()),
        labelled_rows=sum(
            part.labelled_rows or sum(bool(r.label) for r in part.records) for part in parts
        ),
        likely_groups=list(Counter(name for part in parts for name in part.likely_groups)),
    )


def _enriched(by_folders: Reading, by_tables: Reading, files: str) -> Reading:
    """Folders and files agree on the classes. The files may add splits."""
    rows = {record.path: record for record in by_tables.records}
    splits = len({record.split for record in by_tables.records} - {None}) > 1
    records = [
        own._replace(split=own.split or (row.split if splits else None))
        if (row := rows.get(os.path.normpath(own.path)))
        else own
        for own in by_folders.records
    ]
    if records != by_folders.records:
        by_folders.layout += f", with splits from {files}"
    return replace(by_folders, records=records, likely_groups=by_tables.likely_groups)
