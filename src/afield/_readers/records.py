"""What a path turns out to hold."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from afield._readers.label_kind import LabelKind

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp", ".gif"),
    *(".heic", ".heif", ".avif", ".ppm", ".pgm", ".pbm"),
)
Split = Literal["train", "validation", "test"]
Layout = Literal["auto", "classes", "domains", "names"]
# Hugging Face's further names. They yield to the others, so that `test-dev` is a test split.
RARER_SPLITS: dict[str, Split] = {"dev": "validation", "eval": "test", "evaluation": "test"}
EVAL_VALIDATES: dict[str, Split] = {"eval": "validation", "evaluation": "validation"}
SPLITS: dict[str, Split] = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "crossval"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
    **RARER_SPLITS,
}
# Folder names that say nothing of a class or a domain.
WRAPPERS = {"images", "image", "imgs", "img", "jpegimages", "data", "dataset", "full", *SPLITS}
LISTED = "afield_drawn"  # the column that says so
_CONTAINERS = {
    *WRAPPERS,
    *("photo", "photos", "pics", "pictures", "jpg", "jpeg", "png", "files", "set", "v"),
    *("part", "batch", "shard", "public", "private", "unlabeled", "unlabelled", "obj"),
}
_ANNOTATIONS = {"annotations", "annotation", "anns", "ann", "labels", "label", "xml", "xmls", "txt"}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\x00-\x7f]+")


class Columns(NamedTuple):
    """The columns of a table that the user chose, and how the task reads its labels."""

    image: str | None = None
    label: str | None = None
    group: str | None = None
    kind: LabelKind | None = None  # None for classes

    @property
    def options(self) -> dict[str, str | None]:
        return {"image_column": self.image, "label_column": self.label, "group": self.group}


class Record(NamedTuple):
    path: str
    label: str | None
    domain: str
    split: Split | None = None  # set where the user's folders already split the data
    group: str | None = None
    site: str | None = None  # of a target image: the name of the path that it came from
    listed: str | None = None  # "random" or "chosen", if afield asked for it in another tool


@dataclass
class Reading:
    """The records of one path, and how it was understood."""

    path: str
    layout: str
    records: list[Record]
    notes: list[str] = field(default_factory=list)
    numbered: dict[str, str] = field(default_factory=dict)  # a list's label numbers -> class names
    is_table: bool = False
    is_split_file: bool = False  # one of several that make up a domain
    is_predictions: bool = False  # that afield wrote
    names_labels: bool = False  # whether a table says beyond doubt where its labels are
    columns: list[str] = field(default_factory=list)  # that could be a --group
    likely_groups: list[str] = field(default_factory=list)
    hint: str = ""  # how to get labels, where it has none
    label_column: str | None = None  # whose cells are the labels, and "" for a list
    output_columns: list[str] = field(default_factory=list)  # each of a tag, or of a number
    several: dict[str, int] = field(default_factory=dict)  # rows with several labels, by those
    labelled_rows: int = 0  # of the table that has such rows
    problem: str = ""  # why its labels cannot be learnt as classes
    task: str = ""  # that can learn them, if they leave no doubt
    has_class_folders: bool = False  # which a table overrules
    strays: list[str] = field(default_factory=list)  # names in its labels that the model lacks


def is_image_name(name: str) -> bool:
    return name.lower().endswith(IMAGE_SUFFIXES)


def are_predictions(columns: Iterable[str]) -> bool:
    """Whether afield wrote the table that has these columns."""
    names = set(columns)
    return "error" in names and (names >= {"label", "confidence"} or names >= {"value", "low"})


def words_of(name: str) -> list[str]:
    """Without digits and signs: `trainImages_v2` has train, images and v."""
    words = (word.lower() for word in _WORD.findall(name))
    return [part for word in words for part in re.split("(?<=.)(set|images)$", word) if part]


def split_in(name: str, also: Mapping[str, Split] | None = None) -> Split | None:
    """The one split that a name such as `train_labels` or `test1` speaks of."""
    meanings = {**SPLITS, **(also or {})}
    words = meanings.keys() & words_of(name)
    found = {meanings[word] for word in words - RARER_SPLITS.keys() or words}
    return found.pop() if len(found) == 1 else None


def eval_among(names: Iterable[str]) -> dict[str, Split]:
    """For `split_in`. Beside a test split and no validation split, `eval` is the missing one."""
    others = {split_in(name) for name in names if EVAL_VALIDATES.keys().isdisjoint(words_of(name))}
    return EVAL_VALIDATES if "test" in others and "validation" not in others else {}


def is_container(name: str) -> bool:
    """Whether a folder's name, such as `train_images` or `part_2`, could hardly be a class's."""
    words = words_of(name)
    return bool(words) and (
        _CONTAINERS.issuperset(words) or not {"images", "imgs"}.isdisjoint(words)
    )


def holds_annotations(name: str) -> bool:
    """Whether a folder's name, such as `Annotations` or `train_labels`, is that of label files."""
    rest = set(words_of(name)) - _CONTAINERS
    return bool(rest) and rest <= _ANNOTATIONS
