"""What is in some data, and what is wrong with it."""

import itertools
import os
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from afield._console import progress
from afield._data.decode import Unreadable, decode
from afield._data.parallel import attempt_each
from afield._data.reading import read_path, separate_domains, unify_classes
from afield._data.records import SPLITS, Layout, Reading, Record
from afield._data.roles import DataConfig
from afield._data.splits import allowing
from afield._data.survey import digest_all
from afield._errors import first_few

_IMBALANCED = 3  # times the images of a domain's smallest class


def check_data(paths: Sequence[str], root: str | None, layout: Layout) -> dict[str, Any]:
    distinct = {os.path.realpath(path): path for path in paths}.values()
    readings = [read_path(path, root=root, layout=layout) for path in distinct]
    separate_domains(readings)
    notes = [note for reading in readings for note in reading.notes] + unify_classes(readings)
    everything = [record for reading in readings for record in reading.records]
    files = list(dict.fromkeys(record.path for record in everything))
    digests, unreadable = digest_all(files).narrowed(_undecodable)
    records = [record for record in everything if record.path in digests]

    counts: dict[str, Counter[str]] = {record.domain: Counter() for record in records}
    for record in records:
        if record.label is not None:
            counts[record.domain][record.label] += 1
    classes = sorted(set().union(*counts.values()))
    copies = _copies(records, digests)
    if confused := [g[0].path for g in copies if len({r.label for r in g} - {None}) > 1]:
        notes.append(
            f"Images with a copy under another class ({len(confused):,}): {first_few(confused, 3)}."
        )
    if leaks := [g[0].path for g in copies if len({r.split for r in g} - {None}) > 1]:
        notes.append(
            f"Images with a copy in another split ({len(leaks):,}): {first_few(leaks, 3)}."
        )
    command = _command(readings, digests, root, layout, notes)
    across = [len({record.domain for record in group}) > 1 for group in copies]
    return {
        "images": len(records),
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
        "imbalance": {domain: gap for domain, own in counts.items() if (gap := _imbalance(own))},
        "copies": {
            kind: [
                [record.path for record in group]
                for group, spans in zip(copies, across, strict=True)
                if spans == wanted
            ]
            for kind, wanted in (("within_domains", False), ("across_domains", True))
        },
        "notes": notes,
        "command": command,
    }


def _undecodable(files: Mapping[str, str]) -> dict[str, str]:
    reasons = {}
    with progress("Decoding", len(files)) as advance:
        for digest, result in zip(
            files, attempt_each(lambda path: decode(path, (8, 8)), files.values()), strict=True
        ):
            if isinstance(result, Unreadable):
                reasons[digest] = str(result)
            advance()
    return reasons


def _copies(records: list[Record], digests: Mapping[str, str]) -> list[list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[digests[record.path]].append(record)
    return [group for group in groups.values() if len(group) > 1]


def _imbalance(counts: Counter[str]) -> dict[str, Any] | None:
    if not counts:
        return None
    (largest, most), (smallest, fewest) = counts.most_common()[0], counts.most_common()[-1]
    return (
        {"largest": largest, "smallest": smallest, "ratio": most / fewest}
        if most >= _IMBALANCED * fewest
        else None
    )


def _command(
    readings: list[Reading],
    readable: Collection[str],
    root: str | None,
    layout: Layout,
    notes: list[str],
) -> str | None:
    """A `train` command that runs on this data. Adds to `notes` what stands in its way."""
    usable = [r for r in readings if any(record.path in readable for record in r.records)]
    if any("train" in _named_splits(reading) for reading in usable):
        for reading in [r for r in usable if _named_splits(r) == {"validation"}]:
            usable.remove(reading)
            notes.append(
                f"{reading.path} looks like a validation set, so the command does not train on it."
                " afield validates on it if you name one folder that holds both train and val."
            )
    roles = _roles(usable)
    sources = [r for reading in roles[""] for r in reading.records if r.label is not None]
    if len({r.label for r in sources if r.path in readable and r.split in (None, "train")}) < 2:
        notes.append(
            "Training needs labelled images of two classes or more: a folder for each class, or "
            "a list or CSV with labels."
        )
        return None
    words = ["afield", "train"]
    for option, group in roles.items():
        for reading in group:
            path = f"./{reading.path}" if reading.path.startswith(("-", "~")) else reading.path
            words += [option, path] if option else [path]
    words += ["--root", root] if root else []
    words += ["--layout", layout] if layout != "auto" else []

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
    return shlex.join([*words, "--out", next(name for name in names if not os.path.lexists(name))])


def _roles(readings: list[Reading]) -> dict[str, list[Reading]]:
    """The paths by the option that they go under. Sources have none."""
    labelled = [r for r in readings if any(record.label is not None for record in r.records)]
    sources = [reading for reading in labelled if "test" not in _named_splits(reading)] or labelled
    files = {os.path.abspath(record.path) for reading in sources for record in reading.records}
    roles: dict[str, list[Reading]] = {"": [], "--target": [], "--test": []}
    for reading in readings:
        has_labels = any(record.label is not None for record in reading.records)
        # Holding out a path that overlaps the sources would take images from them.
        if files.isdisjoint(os.path.abspath(record.path) for record in reading.records):
            roles["--test" if has_labels else "--target"].append(reading)
        elif has_labels:
            roles[""].append(reading)
    return roles


def _named_splits(reading: Reading) -> set[str]:
    words = re.findall("[a-z]+", os.path.basename(os.path.abspath(reading.path)).lower())
    return {SPLITS[word] for word in words if word in SPLITS}
