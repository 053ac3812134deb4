"""The images of one run, split by use. A run stores this, so that resuming sees the same."""

import json
import os
import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from afield._arrays import Array
from afield._files import damaged
from afield._store import formats

_FEWEST_A_CLASS, _FEWEST_DISTINCT = 10, 30
_USES = ("train", "validation", "unlabeled", "target", "test", "gallery", "earlier")


class Item(NamedTuple):
    path: str
    digest: str
    label: str | None
    domain: str
    group: str | None = None  # such as a patient, whose images never straddle a split
    site: str | None = None  # of a target image, unless it came only with its label

    def blind_key(self) -> tuple[str, str]:
        """An order that the folder, and so the class, has no part in."""
        return os.path.basename(self.path), self.digest


class Dataset(NamedTuple):
    classes: list[str]
    domains: list[str]  # of the sources
    train: list[Item]
    validation: list[Item]
    unlabeled: list[Item]
    target: list[Item]
    test: list[Item]
    skipped: dict[str, str]  # path -> why it is unreadable
    notes: list[str]
    gallery: list[Item] = []  # in re-identification, whose queries are the test
    has_classes: bool = True  # if not, `classes` name the outputs, and labels are the task's own
    sites: list[str] = []  # of the target, with the newest last
    # For the absolute path of each target so far, the `site` of most of its images.
    site_of_path: dict[str, str] = {}
    earlier: list[Item] = []  # the images of earlier targets that this one does not repeat
    near_copies: list[list[str]] | None = None  # sets of digests among both, once looked for
    is_picked: bool = False  # whether the target is a part of an earlier one, and so no sample

    @classmethod
    def empty(cls, classes: list[str]) -> "Dataset":
        return cls(classes, [], [], [], [], [], [], {}, [])

    def items(self) -> Iterator[Item]:
        for group in (self.train, self.target, self.unlabeled, self.validation, self.test):
            yield from group
        yield from self.gallery

    def at_site(self, site: str) -> list[Item]:
        """Its images in the order of their checksums, which is random. Near copies count once."""
        own = self._with_copies(site)
        here, copies = {item.digest for item in own}, set()
        for digests in self.near_copies or ():
            # By the digests' ends, so that the one that stays has a random place in the order.
            copies.update(sorted(here.intersection(digests), key=lambda own: own[::-1])[1:])
        return [item for item in own if item.digest not in copies]

    def to_fit(self, site: str) -> list[Item]:
        """The same, unless too few are left to show what the site is like, as of a few videos."""
        distinct = self.at_site(site)
        return distinct if len(distinct) >= _FEWEST_DISTINCT else self._with_copies(site)

    def _with_copies(self, site: str) -> list[Item]:
        return sample_of([i for i in (*self.earlier, *self.target) if i.site == site], sys.maxsize)

    def moved(self, places: Mapping[str, str]) -> "Dataset":
        """With each path that `places` has replaced."""
        uses = _USES if places else ()
        changed: dict[str, Any] = {
            use: [
                item._replace(path=places.get(item.path, item.path)) for item in getattr(self, use)
            ]
            for use in uses
        }
        return self._replace(**changed)

    def to_json(self) -> str:
        content = self._asdict()
        if self.has_classes:  # which is implied
            del content["has_classes"]
        return json.dumps({"format": formats.IMAGES.version, **content})


def read_dataset(path: Path) -> Dataset:
    content = formats.IMAGES.read_json(path)
    del content["format"]
    dataset = formats.validated(Dataset, content, path)
    classes, domains = set(dataset.classes), set(dataset.domains)
    labels = {item.label for item in (*dataset.train, *dataset.validation) if dataset.has_classes}
    if not labels <= classes or any(item.domain not in domains for item in dataset.train):
        raise damaged(path, "its images do not match its classes and domains")
    return dataset


def sample_rows(items: Sequence[Item], most: int) -> list[int]:
    """Rows of distinct images, in an order that content alone decides."""
    row_of = {item.digest: row for row, item in enumerate(items)}
    return [row_of[digest] for digest in sorted(row_of)[:most]]


def sample_of(items: Sequence[Item], most: int) -> list[Item]:
    return [items[row] for row in sample_rows(items, most)]


def sample_by_class(items: Sequence[Item], most: int) -> list[int]:
    """As `sample_rows`, and then as many more as it takes to hold several of every class."""
    rows: list[int] = []
    taken: Counter[str | None] = Counter()
    for row in sample_rows(items, len(items)):
        if len(rows) < most or taken[items[row].label] < _FEWEST_A_CLASS:
            rows.append(row)
            taken[items[row].label] += 1
    return rows


def label_indices(items: Sequence[Item], classes: Sequence[str]) -> Array:
    index_of = {name: index for index, name in enumerate(classes)}
    return np.array([index_of[str(item.label)] for item in items], np.int64)
