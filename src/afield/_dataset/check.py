"""What is in some data, and what is wrong with it."""

import itertools
import os
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from afield._console import command, options
from afield._dataset.groups import join_groups, settle_groups
from afield._dataset.remarks import imbalance, on_confused_copies
from afield._dataset.roles import DataConfig, hints
from afield._dataset.splits import allowing
from afield._dataset.survey import digest_all
from afield._errors import first_few
from afield._images.forms import form_notes, forms_of, value_range_of
from afield._images.near_copies import near_sets, sketches_of
from afield._readers.columns.odd_labels import screen_sources
from afield._readers.label_kind import OtherTask
from afield._readers.reading import (
    expand_patterns,
    join_split_files,
    read_path,
    separate_domains,
    unify_classes,
)
from afield._readers.records import Columns, Layout, Reading, Record, split_in
from afield._store.dataset import Item


def check_data(
    paths: Sequence[str],
    root: str | None,
    layout: Layout,
    columns: Columns | None = None,
    task: str | None = None,
) -> dict[str, Any]:
    """`task` is the one whose kind of label `columns` has. Raises `OtherTask` as `train` does."""
    kind = (columns := columns or Columns()).kind
    distinct = {os.path.realpath(path): path for path in expand_patterns(paths)}.values()
    readings = [read_path(path, root=root, layout=layout, columns=columns) for path in distinct]
    join_split_files(readings)
    separate_domains(readings)
    if kind:
        kind.settle(readings, ())
    else:
        screen_sources(readings)
    for reading in (own for own in readings if own.task and not task):
        raise OtherTask(reading.problem or reading.hint, reading.task)
    notes = [reading.problem for reading in readings if reading.problem]
    notes += [note for reading in readings for note in reading.notes]
    notes += [] if kind else unify_classes(readings)
    notes += settle_groups(readings, columns.group, not kind)
    everything = [record for reading in readings for record in reading.records]
    files = list(dict.fromkeys(record.path for record in everything))
    survey = digest_all(files)
    sketches, undecodable = sketches_of({digest: path for path, digest in survey.digests.items()})
    digests, unreadable = survey.narrowed(lambda _: undecodable)
    records = [record for record in everything if record.path in digests]

    counts: dict[str, Counter[str]] = {record.domain: Counter() for record in records}
    for record in records:
        if record.label is not None:
            counts[record.domain].update(kind.names_in(record.label) if kind else [record.label])
    classes = sorted(set().union(*counts.values()))
    copies = _copies(records, digests)
    items = [Item(r.path, digests[r.path], r.label, r.domain) for r in records]
    notes += on_confused_copies(items)
    if leaks := [g[0].path for g in copies if len({r.split for r in g} - {None}) > 1]:
        notes.append(
            f"Images with a copy in another split ({len(leaks):,}): {first_few(leaks, 3)}."
        )
    near = near_sets(sketches)
    notes += hints(readings, notes) + _on_near_copies(records, digests, near)
    notes += form_notes(forms := forms_of(list(digests)), is_stretched=True)
    if span := value_range_of(forms):
        notes.append(f"In 16-bit and float images, {span[0]:g} is black and {span[1]:g} is white.")
    given = options(root=root, layout=layout != "auto" and layout, **columns.options, task=task)
    path_of = {digest: path for path, digest in digests.items()}
    across = [len({record.domain for record in group}) > 1 for group in copies]
    return {
        "images": len(records),
        "task": task or "classify",
        "sizes": dict(Counter(record.domain for record in records)),
        "layouts": {reading.path: reading.layout for reading in readings},
        "classes": classes,
        "counts": {domain: dict(sorted(own.items())) for domain, own in counts.items()},
        "unlabeled": dict(Counter(record.domain for record in records if record.label is None)),
        "unreadable": unreadable,
        "missing_classes": {
            d: gaps
            for d, own in counts.items()
            if own and (gaps := [c for c in classes if c not in own])
        },
        "imbalance": {} if kind else imbalance(items),
        "copies": {
            where: [
                [record.path for record in group]
                for group, spans in zip(copies, across, strict=True)
                if spans == wanted
            ]
            for where, wanted in (("within_domains", False), ("across_domains", True))
        },
        "near_copies": [[path_of[digest] for digest in own] for own in near],
        "splits": dict(Counter(record.split for record in records if record.split)),
        "groups": len({record.group for record in records} - {None}),
        "command": _command(readings, digests, given, notes),
        "notes": notes,
    }


def _on_near_copies(
    records: list[Record], digests: Mapping[str, str], near: list[list[str]]
) -> list[str]:
    notes: list[str] = []
    pool = [r for r in records if r.label is not None and r.split in (None, "train")]
    join_groups([Item(r.path, digests[r.path], r.label, r.domain) for r in pool], near, notes)
    set_of = {digest: number for number, own in enumerate(near) for digest in own}
    for kind, key in (
        ("a near copy", lambda record: set_of.get(digests[record.path])),
        ("their group", lambda record: record.group),
    ):
        trained = {key(record) for record in pool} - {None}
        if paths := [
            r.path for r in records if r.split not in (None, "train") and key(r) in trained
        ]:
            notes.append(
                f"{len(paths):,} validation or test images have {kind} among the training images,"
                f" which makes their score too good: {first_few(paths, 3)}."
            )
    return notes


def _copies(records: list[Record], digests: Mapping[str, str]) -> list[list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[digests[record.path]].append(record)
    return [group for group in groups.values() if len(group) > 1]


def _command(
    readings: list[Reading],
    readable: Collection[str],
    given: list[str],
    notes: list[str],
) -> str | None:
    """A `train` command that runs on this data. Adds to `notes` what stands in its way."""
    others = [reading for reading in readings if _named_split(reading) != "test"]
    if any(reading.problem for reading in others or readings):
        return None
    usable = [r for r in readings if any(record.path in readable for record in r.records)]
    roles = _roles(usable)
    sources = [r for reading in roles[""] for r in reading.records if r.label is not None]
    if len({r.label for r in sources if r.path in readable and r.split in (None, "train")}) < 2:
        notes.append(
            "Training needs labelled images of two classes or more: a folder for each class, or "
            "a list or CSV with labels."
        )
        return None
    words = ["train"]
    for option, group in roles.items():
        for reading in group:
            path = f"./{reading.path}" if reading.path.startswith(("-", "~")) else reading.path
            words += [option, path] if option else [path]
    words += given

    # train holds each role to the limit on its own.
    uses = defaultdict(list)
    for option, group in roles.items():
        for record in (record for reading in group for record in reading.records):
            use = option or (record.split == "test", record.label is None)
            uses[use].append(record.path not in readable)
    worst = max(uses.values(), key=lambda bad: sum(bad) / len(bad))
    if sum(worst) > (share := DataConfig().most_unreadable) * len(worst):
        notes.append(f"Unless told otherwise, train refuses data with over {share:.0%} unreadable.")
        words += ["--set", allowing(sum(worst), len(worst))]
    names = itertools.chain(["runs/first"], (f"runs/{n}" for n in itertools.count(2)))
    return command(*words, "--out", next(name for name in names if not os.path.lexists(name)))


def _roles(readings: list[Reading]) -> dict[str, list[Reading]]:
    """The paths by the option that they go under. Sources have none."""
    labelled = [r for r in readings if any(record.label is not None for record in r.records)]
    apart = ("test", "validation") if "train" in map(_named_split, labelled) else ("test",)
    sources = [reading for reading in labelled if _named_split(reading) not in apart] or labelled
    files = {os.path.abspath(record.path) for reading in sources for record in reading.records}
    roles: dict[str, list[Reading]] = {"": [], "--validation": [], "--target": [], "--test": []}
    for reading in readings:
        has_labels = any(record.label is not None for record in reading.records)
        # Holding out a path that overlaps the sources would take images from them.
        if files.isdisjoint(os.path.abspath(record.path) for record in reading.records):
            held = "--validation" if _named_split(reading) == "validation" else "--test"
            roles[held if has_labels else "--target"].append(reading)
        elif has_labels:
            roles[""].append(reading)
    return roles


def _named_split(reading: Reading) -> str | None:
    return split_in(os.path.basename(os.path.abspath(reading.path)))
