"""Telling which folders of a tree are domains, splits and classes."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from afield._errors import UserError, first_few
from afield._names import class_key, typed_key
from afield._readers.records import (
    RARER_SPLITS,
    SPLITS,
    WRAPPERS,
    Layout,
    Reading,
    Record,
    Split,
    eval_among,
    is_container,
    split_in,
    words_of,
)
from afield._readers.tree import Folder

DOMAIN_FOLDERS = "a folder of domains, each with class folders"
_UNLABELLED = re.compile(
    r"(?:(?:no|not|non|un|without|to|to be|needs) ?(?:label|annotat)[a-z]*|untagged)"
    r"(?: (?:images|imgs|photos|data|set))?"
)
_OF_LABELS = re.compile(r"^labell?(ed|s)?$|^label [a-z]{2}|[a-z] ?labell?(ed|s)?$")


def read_folder(root: Folder, layout: Layout = "auto", classes: Collection[str] = ()) -> Reading:
    """Label a tree's images. Known `classes` settle a layout that has two readings."""
    reader = _Reader(layout, {class_key(name) for name in classes}, [])
    apart: list[tuple[Folder, Folder]] = []
    rest = reader.without_unlabelled(root, apart, is_told=layout == "classes")
    records = list(reader.read(rest, root.name, None, top=True))
    labelled = [record for record in records if record.label is not None]
    loose = [record.path for record in records if record.label is None]
    by_path = {record.path: record for record in records} if apart else {}
    for parent, folder in apart:
        around = [by_path[path] for path in parent.all_images() if path in by_path]
        domains, splits = {r.domain for r in around}, {r.split for r in around}
        domain = domains.pop() if len(domains) == 1 else root.name
        split = splits.pop() if len(splits) == 1 else None
        records += [Record(path, None, domain, split) for path in folder.all_images()]
    if apart and labelled:
        reader.notes.append(
            f"The images in {first_few((folder.path for _, folder in apart), 3)} count as"
            " unlabelled, as the name says. If that is a class, rename the folder."
        )
    if not labelled:
        return Reading(root.path, "a folder of images with no labels", records, reader.notes)
    many = len({record.domain for record in labelled}) > 1
    described = DOMAIN_FOLDERS if many else "class folders"
    if any(record.split for record in records):
        described += ", already split"
    if loose:
        reader.notes.append(
            f"Images in no class folder have no label ({len(loose):,}): {first_few(loose, 3)}."
        )
    return Reading(root.path, described, records, reader.notes)


@dataclass
class _Reader:
    layout: Layout
    known: set[str]
    notes: list[str]

    def read(self, folder: Folder, domain: str, split: Split | None, top: bool) -> Iterator[Record]:
        """`top` holds until a level has been taken as the domains."""
        yield from (Record(path, None, domain, split) for path in folder.images)
        children, splits = folder.children, _splits(folder)
        told = top and self.layout != "auto"
        if splits and (len(splits) == len(children) or not told):
            yield from self._read_splits(folder, domain, top)
        elif len(children) == 1 and self._is_wrapper(children[0], top):
            (only,) = children
            named = top and only.name.lower() not in WRAPPERS
            yield from self.read(only, only.name if named else domain, split, top)
        elif top and children and self._holds_domains(folder):
            for child in children:
                yield from self.read(child, child.name, split, top=False)
        else:
            if not top:
                self._doubt_classes(folder)
            for child in children:
                yield from _read_class(child, domain, split)

    def without_unlabelled(
        self, folder: Folder, apart: list[tuple[Folder, Folder]], is_told: bool
    ) -> Folder:
        """Less the folders such as `no_label`, which go to `apart`, each after its parent.

        With `is_told`, the user has said that this folder's own are classes.
        """
        named = [c for c in folder.children if _UNLABELLED.fullmatch(" ".join(words_of(c.name)))]
        others = [child for child in folder.children if child not in named]
        # Bottles may be sorted into `label`, `torn_label` and `no_label`.
        are_classes = any(not c.children and _OF_LABELS.search(class_key(c.name)) for c in others)
        if _splits(folder) or are_classes:
            named = []
        elif is_told and named and (len(others) > 1 or any(own.images for own in others)):
            self.notes.append(
                f"With --layout classes, {named[0].path} is a class. If its images are unlabelled,"
                " give it as --unlabeled."
            )
            named = []
        named = [child for child in named if class_key(child.name) not in self.known]
        apart += [(folder, child) for child in named]
        kept = [self.without_unlabelled(c, apart, False) for c in folder.children if c not in named]
        return replace(folder, children=[child for child in kept if child.images or child.children])

    def _read_splits(self, folder: Folder, domain: str, top: bool) -> Iterator[Record]:
        splits, reader = _splits(folder), self
        if others := [child.name for child in folder.children if child not in splits]:
            self.notes.append(
                f"{folder.path} is split into {first_few(child.name for child in splits)}, so its "
                f"other folders are left out: {first_few(others)}. Name them to use them."
            )
        also = eval_among(child.name for child in splits)
        # The training split is the fullest, so its classes settle how the others are read.
        for child in sorted(splits, key=lambda child: split_in(child.name) != "train"):
            records = list(reader.read(child, domain, split_in(child.name, also), top))
            met = {class_key(record.label) for record in records if record.label is not None}
            reader = replace(reader, known=reader.known | met)
            yield from records

    def _doubt_classes(self, domain: Folder) -> None:
        inside = [_class_names(child) for child in domain.children]
        shared = set.intersection(*inside) if len(inside) > 1 else set()
        if len(shared) > 1 and self.layout == "auto" and not self.known:
            self.notes.append(
                f"Every class in {domain.path} has the subfolders {first_few(sorted(shared))}. "
                f"If those are the classes, name {domain.path} itself."
            )

    def _is_wrapper(self, only: Folder, top: bool) -> bool:
        if class_key(only.name) in self.known:
            return False
        if only.name.lower() in WRAPPERS:
            return bool(only.children) or only.name.lower() != "train"  # a lone class of trains
        if top and self.layout != "auto":
            # One folder around the folders that the user means, as an archive unpacks.
            depth = _depth(only)
            return depth > (1 if self.layout == "domains" else 0)
        return bool(_class_names(only))

    def _holds_domains(self, folder: Folder) -> bool:
        if self.layout != "auto":
            return self.layout == "domains"
        inside = [_class_names(child) for child in folder.children]
        nested = [names for names in inside if names]
        if not nested or self.known & {class_key(child.name) for child in folder.children}:
            return False
        if set(map(typed_key, self.known)) & set().union(*nested):
            return True
        uses = Counter(name for names in nested for name in names)
        sharing = sum(any(uses[name] > 1 for name in names) for names in nested)
        if sharing == len(inside) and len(uses) > 1:
            return True
        # With known classes and none of them here, no --layout would help.
        if self.known or len(uses) == 1 or (not sharing and len(nested) < len(inside)):
            return False
        names = first_few(child.name for child in folder.children)
        raise UserError(
            f"{folder.path} can be read in two ways. Either its folders ({names}) are classes "
            f"that have subfolders: pass --layout classes. Or they are domains, and the classes "
            f"are the folders inside ({first_few(sorted(uses))}): pass --layout domains."
        )


def _splits(folder: Folder) -> list[Folder]:
    """The train, validation and test folders inside, if the folder is split so."""
    plain = [child for child in folder.children if child.name.lower() in SPLITS]
    named = [child for child in folder.children if split_in(child.name)]
    # train_images and test1 are splits, and so are seg_train and seg_test. Not so test_tube.
    rests = {
        child.name: {w for w in words_of(child.name) if not is_container(w)} for child in named
    }
    if len(set(map(frozenset, rests.values()))) > 1:
        named = [child for child in named if not rests[child.name]]
    if len({split_in(child.name) for child in plain}) > 1 and any(c.children for c in plain):
        named = plain
    if len({split_in(child.name) for child in named}) < 2:
        return []
    usual = {split_in(c.name) for c in named if RARER_SPLITS.keys().isdisjoint(words_of(c.name))}
    if "train" not in usual and len(usual) < 2 and len(named) < len(folder.children):
        return []  # dev, test and prod
    # Among other folders, "train" and "test" may be two classes.
    is_sure = len(named) > len(plain) and not any(rests[child.name] for child in named)
    return (
        named
        if is_sure or len(named) == len(folder.children) or any(c.children for c in named)
        else []
    )


def _read_class(folder: Folder, domain: str, split: Split | None) -> Iterator[Record]:
    label = None if folder.name.lower() == "jpegimages" else folder.name  # Pascal VOC's photos
    yield from (Record(path, label, domain, split) for path in folder.images)
    splits = _splits(folder) if split is None else []
    also = eval_among(child.name for child in splits)
    for child in folder.children:
        own = split_in(child.name, also) if child in splits else split
        yield from (Record(path, label, domain, own) for path in child.all_images())


def _depth(folder: Folder) -> int:
    return 1 + max(map(_depth, folder.children), default=-1)


def _class_names(folder: Folder) -> set[str]:
    """The classes that the folder would hold if it were a domain."""
    children = folder.children
    if len(folder.images) >= sum(1 for child in children for _ in child.all_images()):
        return set()
    lone = len(children) == 1 and (children[0].children or children[0].name.lower() in WRAPPERS)
    if inner := children if lone else _splits(folder):
        return set().union(*map(_class_names, inner))
    return {typed_key(child.name) for child in children}
