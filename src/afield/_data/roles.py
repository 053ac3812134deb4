"""Which of the user's images are sources, target, unlabelled and test."""

import dataclasses
import os
from dataclasses import dataclass, field
from functools import cache

from pydantic import Field

from afield._data.reading import read_path, separate_domains, unify_classes
from afield._data.records import Layout, Reading, Record, class_key
from afield._errors import UserError, first_few, suggest
from afield._section import Section


class DataConfig(Section):
    sources: list[str] = []
    target: list[str] = []
    unlabeled: list[str] = []
    test: list[str] = []
    root: str | None = None
    layout: Layout = "auto"
    classes: list[str] = []
    # Defines a benchmark that leaves some target classes out. It reads labels to do so.
    target_classes: list[str] = []
    labels_per_class: int | None = Field(None, ge=1)
    validation: float = Field(0.1, ge=0, lt=1)
    most_unreadable: float = Field(0.1, ge=0, le=1)
    memory_gb: float = Field(1.5, ge=0)


@dataclass
class Roles:
    sources: list[Record]  # all labelled
    unlabeled: list[Record]
    target: list[Record]
    test: list[Record]
    layouts: dict[str, str]
    notes: list[str]
    gallery: list[Record] = field(default_factory=list)  # in re-ID, whose queries are the test
    identities: bool = False

    def paths(self) -> list[str]:
        """Each file once, with those that training reads most often first."""
        groups = (self.sources, self.target, self.unlabeled, self.test, self.gallery)
        return list(dict.fromkeys(record.path for group in groups for record in group))


def read_roles(config: DataConfig) -> Roles:
    if not config.sources:
        raise UserError(
            "Name at least one source of labelled images: afield train SOURCE --out RUN"
        )
    real = _RealPaths()
    held_out = {os.path.realpath(path) for path in (*config.target, *config.test)}
    skip = held_out | {os.path.realpath(path) for path in config.unlabeled}
    sources = [
        read_path(path, root=config.root, layout=config.layout, skip=skip)
        for path in real.distinct(config.sources)
        if os.path.realpath(path) not in held_out
    ]
    # The sources alone decide the classes, so that no held-out label can change the model.
    separate_domains(sources)
    merged = unify_classes(sources)
    known = {r.label for reading in sources for r in reading.records if r.label is not None}
    target = [_read_target(path, config, known) for path in real.distinct(config.target)]
    test = [read_path(path, root=config.root, classes=known) for path in real.distinct(config.test)]
    unlabeled = [
        read_path(path, root=config.root, labels=False) for path in real.distinct(config.unlabeled)
    ]

    moved = _move_labelled_to_sources(sources, target, real)
    _take_out(sources, real.of([*target, *test]), real)
    moved += [
        f"{reading.path} is not trained on: all its images are given as --target or --test. To"
        " learn from its labels, leave those images out of there."
        for reading in sources
        if not reading.records
    ]
    # A source that lies wholly among the unlabelled images is the labelled part of them.
    spare = real.of(unlabeled)
    _take_out([s for s in sources if spare and not real.of([s]) <= spare], spare, real)
    if unlabeled:
        _take_out(unlabeled, real.of([*sources, *target, *test]), real)
    sources = [reading for reading in sources if reading.records]
    if not sources:
        raise UserError("Every source image is also given as --target or --test. Add a source.")
    for reading in (*sources, *test):
        if all(record.label is None for record in reading.records):
            raise UserError(
                f"{reading.path} has no labels. Put each class in a folder of its own and name "
                "the folder that holds those, or give a list, or a CSV with a 'label' column. "
                "Images with no labels go under --target or --unlabeled."
            )
    for group in (target, test):
        separate_domains(group)
    readings = [*sources, *target, *test]
    notes = [note for reading in (*readings, *unlabeled) for note in reading.notes]
    notes += moved + merged + unify_classes([*target, *test], sorted(known), donors=sources)
    if _foreign(target, known) and not config.target_classes:
        notes.append(
            f"The target is not scored: no source has any of {first_few(_foreign(target, known))}."
        )
        for reading in target:
            reading.records = [record._replace(label=None) for record in reading.records]
    if names := _foreign(test, known):
        notes.append(f"No source has any of the test's classes: {first_few(names)}.")

    records = _records(sources)
    labelled = [record for record in records if record.label is not None]
    kept = only_classes(labelled, config.classes, "--classes")
    own_test = [record for record in kept if record.split == "test"]
    if own_test:
        use = "are left out" if test else "score the finished model"
        notes.append(f"The {len(own_test):,} images in the sources' test folders {use}.")
    return Roles(
        sources=[record for record in kept if record.split != "test"],
        unlabeled=[r._replace(label=None) for r in _records(unlabeled)]
        + [r for r in records if r.label is None and r.split != "test"],
        target=only_classes(_records(target), config.target_classes, "data.target_classes"),
        test=only_classes(_records(test), config.target_classes, "data.target_classes") or own_test,
        layouts={reading.path: reading.layout for reading in readings},
        notes=notes,
    )


class _RealPaths:
    """`realpath`, worked out once a folder."""

    def __init__(self) -> None:
        self._of_folder = cache(os.path.realpath)

    def __call__(self, path: str) -> str:
        if os.path.islink(path):
            return os.path.realpath(path)
        folder, name = os.path.split(path)
        return os.path.join(self._of_folder(folder), name)

    def of(self, readings: list[Reading]) -> set[str]:
        return {self(record.path) for record in _records(readings)}

    def distinct(self, paths: list[str]) -> list[str]:
        return list({self._of_folder(path): path for path in paths}.values())


def _records(readings: list[Reading]) -> list[Record]:
    return [record for reading in readings for record in reading.records]


def _take_out(readings: list[Reading], taken: set[str], real: _RealPaths) -> None:
    for reading in readings if taken else ():
        reading.records = [record for record in reading.records if real(record.path) not in taken]


def _move_labelled_to_sources(
    sources: list[Reading], target: list[Reading], real: _RealPaths
) -> list[str]:
    """A table of a few target images is someone's labelling, and is meant to be learnt from.

    A table of most of them is that domain's manifest, which --target holds out.
    """
    notes = []
    for table in [s for s in sources if target and s.layout == "a table" and len(sources) > 1]:
        inside = real.of(target)
        labelled = {real(record.path) for record in table.records if record.label is not None}
        if real.of([table]) <= inside and 2 * len(labelled) <= len(inside):
            _take_out(target, labelled, real)
            notes.append(
                f"The {len(labelled):,} target images that {table.path} labels are trained on."
                " They are left out of the target, so that no score is taken on them."
            )
    return notes


def _foreign(readings: list[Reading], known: set[str]) -> list[str]:
    """The readings' classes, if not one of them is known."""
    own = {record.label for record in _records(readings) if record.label is not None}
    return [] if own & known else sorted(own)


def _read_target(path: str, config: DataConfig, known: set[str]) -> Reading:
    """A target needs no labels, so folders that make no sense as classes do not stop a run."""
    try:
        reading = read_path(path, root=config.root, classes=known)
        unify_classes([dataclasses.replace(reading)])
    except UserError as unclear:
        reading = read_path(path, root=config.root, labels=False)
        reading.records = [record._replace(label=None) for record in reading.records]
        reading.notes.append(f"The target is read without labels, so it is not scored. {unclear}")
    return reading


def only_classes(records: list[Record], wanted: list[str], option: str) -> list[Record]:
    if not wanted or not records:
        return records
    present = {class_key(r.label): r.label for r in records if r.label is not None}
    if absent := [name for name in wanted if class_key(name) not in present]:
        hint = suggest(absent[0], present.values())
        raise UserError(f"{option} names {first_few(absent)}, which the data does not have. {hint}")
    keys = {class_key(name) for name in wanted}
    return [r for r in records if r.label is not None and class_key(r.label) in keys]
