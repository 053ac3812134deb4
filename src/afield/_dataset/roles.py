"""Which of the user's images are sources, target, unlabelled and test."""

import dataclasses
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Literal, NamedTuple

from pydantic import Field

from afield._dataset.batches import batch_names
from afield._dataset.groups import settle_groups
from afield._errors import UserError, first_few, suggest
from afield._names import as_text, class_key, finder_among
from afield._readers.columns.odd_labels import screen_held_out, screen_sources
from afield._readers.folders import DOMAIN_FOLDERS
from afield._readers.label_kind import LabelKind, OtherTask
from afield._readers.reading import join_split_files, read_path, separate_domains, unify_classes
from afield._readers.records import Columns, Layout, Reading, Record
from afield._section import Section

_HOW_TO_LABEL = (
    "Put each class in a folder of its own and name the folder that holds those, or give a list,"
    " or a CSV with a 'label' column."
)


class DataConfig(Section):
    sources: list[str] = []
    target: list[str] = []
    unlabeled: list[str] = []
    test: list[str] = []
    validation_sets: list[str] = []
    root: str | None = None
    layout: Layout = "auto"
    image_column: str | None = None
    label_column: str | None = None
    label_kind: Literal["classes"] | None = None  # unset, the labels show what they are
    group: str | None = None
    classes: list[str] = []
    # Defines a benchmark that leaves some target classes out. It reads labels to do so.
    target_classes: list[str] = []
    priors: dict[str, float] = {}  # roughly how common some classes are in the target
    labels_per_class: int | None = Field(None, ge=1)
    use_all: bool = False  # even where more source images no longer help
    validation: float = Field(0.1, ge=0, lt=1)
    near_copies: bool = True  # look for them, and keep each set on one side of that split
    most_unreadable: float = Field(0.1, ge=0, le=1)
    memory_gb: float = Field(1.5, ge=0)

    @property
    def columns(self) -> Columns:
        return Columns(self.image_column, self.label_column, self.group)

    def reader(self, kind: LabelKind | None) -> Callable[..., Reading]:
        return partial(read_path, root=self.root, columns=self.columns._replace(kind=kind))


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
    has_classes: bool = True  # if not, `named` are the outputs
    named: list[str] = field(default_factory=list)  # the classes, where there is no source
    batch_of_path: dict[str, str] = field(default_factory=dict)  # as in `Targets`

    def paths(self) -> list[str]:
        """Each file once, with those that training reads most often first."""
        groups = (self.sources, self.target, self.unlabeled, self.test, self.gallery)
        return list(dict.fromkeys(record.path for group in groups for record in group))


class Targets(NamedTuple):
    records: list[Record]
    notes: list[str]
    batch_of_path: dict[str, str]  # by each absolute path, the `site` of its records


def read_roles(config: DataConfig, kind: LabelKind | None = None) -> Roles:
    if not config.sources:
        return _roles_without_sources(config)
    real, read = _RealPaths(), config.reader(kind)
    held_out = {
        os.path.realpath(path) for path in (*config.target, *config.test, *config.validation_sets)
    }
    skip = held_out | {os.path.realpath(path) for path in config.unlabeled}
    sources = [
        read(path, layout=config.layout, skip=skip)
        for path in real.distinct(config.sources)
        if os.path.realpath(path) not in held_out
    ]
    # The sources alone decide the classes, so that no held-out label can change the model.
    join_split_files(sources)
    separate_domains(sources)
    known, merged = _settle_sources(sources, config, kind)
    target, batch_of_path = _in_batches(config, known, kind)
    test, validation = (
        [read(path, classes={*known}, layout=_by_names(config)) for path in real.distinct(paths)]
        for paths in (config.test, config.validation_sets)
    )
    for reading in (*test, *validation):
        settle_held_out(reading, known, kind)
    unlabeled = [read(path, labels=False) for path in real.distinct(config.unlabeled)]
    if shared := real.of(validation) & real.of([*target, *test]):
        raise UserError(
            f"{len(shared):,} --validation images are also given as --target or --test, such as"
            f" {min(shared)}. Validation labels tune the model, so give each image one role."
        )

    moved = _move_labelled_to_sources(sources, target, real)
    _take_out(sources, real.of([*target, *test, *validation]), real)
    moved += [
        f"{reading.path} is not trained on: all its images are given as --target, --test or"
        " --validation. To learn from its labels, leave those images out of there."
        for reading in sources
        if not reading.records
    ]
    # A source that lies wholly among the unlabelled images is the labelled part of them.
    spare = real.of(unlabeled)
    _take_out([s for s in sources if spare and not real.of([s]) <= spare], spare, real)
    if unlabeled:
        _take_out(unlabeled, real.of([*sources, *target, *test, *validation]), real)
    sources = [reading for reading in sources if reading.records]
    if not sources:
        raise UserError(
            "Every source image is also given as --target or --test, or as --validation. Add a"
            " source."
        )
    for reading in (own for own in (*sources, *validation) if own.problem):
        raise _refusal(reading, reading.problem)
    # A competition's test.csv, named beside its train.csv, has no labels.
    may_lack = [s for s in sources if s.is_split_file and s.records[0].split != "train"]
    may_lack += [reading for reading in test if reading.problem]
    for reading in (own for own in (*sources, *test, *validation) if own not in may_lack):
        if all(record.label is None for record in reading.records):
            raise _refusal(
                reading,
                f"{reading.path} has no labels. {reading.hint or _HOW_TO_LABEL} Images with no"
                " labels go under --target or --unlabeled.",
            )
    for group in (target, test):
        separate_domains(group)
    readings = [*sources, *validation, *target, *test]
    notes = [note for reading in (*readings, *unlabeled) for note in reading.notes]
    notes += moved + merged + settle_groups(sources, config.group, not kind)
    notes += hints(readings, notes)
    if not kind:
        notes += unify_classes([*validation, *target, *test], known, donors=sources)
        notes += [] if config.target_classes else _drop_foreign_labels(target, known)
        if names := _foreign(test, known):
            notes.append(f"No source has any of the test's classes: {first_few(names)}.")

    records = _records(sources)
    labelled = [record for record in records if record.label is not None]
    kept = labelled if kind else only_classes(labelled, config.classes, "--classes")
    own_test = [record for record in kept if record.split == "test"]
    if own_test:
        use = "are left out" if test else "score the finished model"
        notes.append(f"The {len(own_test):,} images in the sources' test splits {use}.")
    if validation:
        if not kind and {r.label for r in _records(validation)}.isdisjoint(r.label for r in kept):
            raise UserError("The --validation images have none of the sources' classes.")
        kept = _validated_on(_records(validation), kept, notes)
    return Roles(
        sources=[record for record in kept if record.split != "test"],
        unlabeled=[r._replace(label=None) for r in _records(unlabeled)]
        + [r for r in records if r.label is None and r.split != "test"],
        target=only_classes(_records(target), config.target_classes, "data.target_classes"),
        test=only_classes(_records(test), config.target_classes, "data.target_classes") or own_test,
        layouts={reading.path: _layout(reading, config) for reading in readings},
        notes=notes,
        has_classes=not kind,
        named=known if kind else [],
        batch_of_path=batch_of_path,
    )


def settle_held_out(reading: Reading, known: Collection[str], kind: LabelKind | None) -> None:
    if kind:
        kind.settle([reading], [*known])
    else:
        screen_held_out(reading, known)


def _settle_sources(
    sources: list[Reading], config: DataConfig, kind: LabelKind | None
) -> tuple[list[str], list[str]]:
    """Returns the classes or the outputs, and notes."""
    if kind:
        return kind.settle(sources, sorted({as_text(n.strip()) for n in config.classes})), []
    if not config.label_kind:
        screen_sources(sources, config.classes)
    notes = unify_classes(sources)
    return sorted({r.label for r in _records(sources) if r.label is not None}), notes


def _refusal(reading: Reading, message: str) -> UserError:
    return OtherTask(message, reading.task) if reading.task else UserError(message)


def read_targets(config: DataConfig, classes: list[str], kind: LabelKind | None = None) -> Targets:
    """For a model that already has its classes."""
    target, batch_of_path = _in_batches(config, classes, kind)
    separate_domains(target)
    notes = [note for reading in target for note in reading.notes]
    if not kind:
        notes += unify_classes(target, classes) + _drop_foreign_labels(target, classes)
    return Targets(_records(target), notes, batch_of_path)


def _in_batches(
    config: DataConfig, known: list[str], kind: LabelKind | None
) -> tuple[list[Reading], dict[str, str]]:
    """The target's readings, and `Targets.batch_of_path`."""
    batch_of_path = batch_names(_RealPaths().distinct(config.target))
    target = [_read_target(path, config, known, kind) for path in batch_of_path]
    for reading, batch in zip(target, batch_of_path.values(), strict=True):
        reading.records = [record._replace(site=batch) for record in reading.records]
    return target, {os.path.abspath(path): batch for path, batch in batch_of_path.items()}


def _roles_without_sources(config: DataConfig) -> Roles:
    if not config.classes:
        raise UserError(
            "Name at least one source of labelled images: afield train SOURCE --out RUN. With no"
            " labelled image, name the classes with --classes."
        )
    classes = list({class_key(n): as_text(n.strip()) for n in config.classes if n.strip()}.values())
    if len(classes) < 2:
        raise UserError("With no source, --classes needs two names or more, as in cat,dog.")
    if config.validation_sets:
        raise UserError("With no source, give labelled images as --test, or train on them.")
    target, notes, batch_of_path = read_targets(config, classes)
    test, more, _ = read_targets(config.model_copy(update={"target": config.test}), classes)
    test = [record._replace(site=None) for record in test]
    target, test = (
        only_classes(own, config.target_classes, "data.target_classes") for own in (target, test)
    )
    return Roles([], [], target, test, {}, notes + more, named=classes, batch_of_path=batch_of_path)


def hints(readings: list[Reading], said: list[str]) -> list[str]:
    """How to get the labels that some of them lack."""
    found = dict.fromkeys(reading.hint for reading in readings if reading.hint)
    return [hint for hint in found if not any(hint in note for note in said)]


def _layout(reading: Reading, config: DataConfig) -> str:
    is_guess = config.layout == "auto" and DOMAIN_FOLDERS in reading.layout
    advice = ". If the domains are really classes, pass --layout classes"
    return reading.layout + advice * (is_guess and reading.path in config.sources)


def _by_names(config: DataConfig) -> Layout:
    """The other layouts are of the sources alone, whose classes settle how the rest are read."""
    return "names" if config.layout == "names" else "auto"


def _validated_on(given: list[Record], sources: list[Record], notes: list[str]) -> list[Record]:
    """The sources with these as their only validation images."""
    if own := sum(record.split == "validation" for record in sources):
        notes.append(f"The {own:,} images in the sources' own validation splits are trained on.")
    trained = [record._replace(split="train") for record in sources if record.split != "test"]
    return trained + [r._replace(split="validation") for r in given if r.label is not None]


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
    for table in [s for s in sources if target and s.is_table and len(sources) > 1]:
        inside = real.of(target)
        labelled = {real(record.path) for record in table.records if record.label is not None}
        if real.of([table]) <= inside and 2 * len(labelled) <= len(inside):
            _take_out(target, labelled, real)
            notes.append(
                f"The {len(labelled):,} target images that {table.path} labels are trained on."
                " They are left out of the target, so that no score is taken on them."
            )
    return notes


def _foreign(readings: list[Reading], known: list[str]) -> list[str]:
    """The readings' classes, if not one of them is known."""
    own = {record.label for record in _records(readings) if record.label is not None}
    return sorted(own) if own.isdisjoint(known) else []


def _drop_foreign_labels(target: list[Reading], known: list[str]) -> list[str]:
    if not (names := _foreign(target, known)):
        return []
    for reading in target:
        reading.records = [record._replace(label=None) for record in reading.records]
    return [f"The target is not scored: no source has any of {first_few(names)}."]


def _read_target(
    path: str, config: DataConfig, known: list[str], kind: LabelKind | None
) -> Reading:
    """A target needs no labels, so folders that make no sense as classes do not stop a run."""
    read = partial(config.reader(kind), path)
    try:
        reading = read(classes={*known}, layout=_by_names(config))
        settle_held_out(reading, known, kind)
        unify_classes([] if kind else [dataclasses.replace(reading)], known)
    except UserError as unclear:
        reading = read(labels=False)
        reading.records = [record._replace(label=None) for record in reading.records]
        reading.notes.append(f"The target is read without labels, so it is not scored. {unclear}")
    return reading


def only_classes(records: list[Record], wanted: list[str], option: str) -> list[Record]:
    if not wanted or not records:
        return records
    present = dict.fromkeys(r.label for r in records if r.label is not None)
    class_of = finder_among(present)
    if absent := [name for name in wanted if class_of(name) is None]:
        hint = suggest(absent[0], present)
        raise UserError(f"{option} names {first_few(absent)}, which the data does not have. {hint}")
    kept = set(map(class_of, wanted))
    return [r for r in records if r.label is not None and class_of(r.label) in kept]
