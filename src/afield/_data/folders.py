"""Telling which folders of a tree are domains, splits and classes."""

from collections import Counter
from collections.abc import Collection, Iterator

from afield._data.records import Layout, Reading, Record, Split, class_key
from afield._data.tree import Folder
from afield._errors import UserError, first_few

_SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "crossval"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
_WRAPPERS = {"images", "image", "imgs", "img", "jpegimages", "data", "dataset", "full", *_SPLITS}


def read_folder(root: Folder, layout: Layout = "auto", classes: Collection[str] = ()) -> Reading:
    """Label a tree's images. Known `classes` settle a layout that has two readings."""
    reader = _Reader(layout, {class_key(name) for name in classes})
    records = list(reader.read(root, root.name, None, top=True))
    labelled = [record for record in records if record.label is not None]
    if not labelled:
        return Reading(root.path, "a folder of images with no labels", records)
    many = len({record.domain for record in labelled}) > 1
    described = "a folder of domains, each with class folders" if many else "class folders"
    if any(record.split for record in records):
        described += ", already split"
    loose = [record.path for record in records if record.label is None]
    notes = [
        f"{len(loose):,} images lie in no class folder, so have no label: {first_few(loose, 3)}."
    ]
    return Reading(root.path, described, records, notes if loose else [])


class _Reader:
    def __init__(self, layout: Layout, known: set[str]) -> None:
        self.layout, self.known = layout, known

    def read(self, folder: Folder, domain: str, split: Split | None, top: bool) -> Iterator[Record]:
        """`top` holds until a level has been taken as the domains."""
        yield from (Record(path, None, domain, split) for path in folder.images)
        children = folder.children
        if _holds_splits(folder) and any(child.children for child in children):
            for child in children:
                yield from self.read(child, domain, _SPLITS[child.name.lower()], top)
        elif len(children) == 1 and self._is_wrapper(children[0], top):
            (only,) = children
            named = top and only.name.lower() not in _WRAPPERS
            yield from self.read(only, only.name if named else domain, split, top)
        elif top and children and self._holds_domains(folder):
            for child in children:
                yield from self.read(child, child.name, split, top=False)
        else:
            for child in children:
                yield from (Record(path, child.name, domain, split) for path in child.all_images())

    def _is_wrapper(self, only: Folder, top: bool) -> bool:
        if class_key(only.name) in self.known:
            return False
        if only.name.lower() in _WRAPPERS:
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
        if self.known & set().union(*nested):
            return True
        uses = Counter(name for names in nested for name in names)
        sharing = sum(any(uses[name] > 1 for name in names) for names in nested)
        if sharing == len(inside) and len(uses) > 1:
            return True
        if len(uses) == 1 or (not sharing and len(nested) < len(inside)):
            return False
        names = first_few(child.name for child in folder.children)
        raise UserError(
            f"{folder.path} can be read in two ways. Either its folders ({names}) are classes "
            f"that have subfolders: pass --layout classes. Or they are domains, and the classes "
            f"are the folders inside ({first_few(sorted(uses))}): pass --layout domains."
        )


def _holds_splits(folder: Folder) -> bool:
    return len(folder.children) > 1 and all(c.name.lower() in _SPLITS for c in folder.children)


def _depth(folder: Folder) -> int:
    return 1 + max(map(_depth, folder.children), default=-1)


def _class_names(folder: Folder) -> set[str]:
    """The classes that the folder would hold if it were a domain."""
    children = folder.children
    if len(folder.images) >= sum(1 for child in children for _ in child.all_images()):
        return set()
    lone = len(children) == 1 and (children[0].children or children[0].name.lower() in _WRAPPERS)
    if lone or _holds_splits(folder):
        return set().union(*map(_class_names, children))
    return {class_key(child.name) for child in children}
