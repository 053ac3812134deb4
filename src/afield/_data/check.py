"""What is in some data, and what is wrong with it."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from afield._console import progress
from afield._data.decode import Unreadable, decode
from afield._data.parallel import attempt_each
from afield._data.reading import read_path, separate_domains, unify_classes
from afield._data.records import Layout, Reading, Record
from afield._data.roles import DataConfig
from afield._data.survey import survey

_IMBALANCED = 3  # times the images of a domain's smallest class


def check_data(paths: Sequence[str], root: str | None, layout: Layout) -> dict[str, Any]:
    readings = [read_path(path, root=root, layout=layout) for path in dict.fromkeys(paths)]
    separate_domains(readings)
    notes = [note for reading in readings for note in reading.notes] + unify_classes(readings)
    everything = [record for reading in readings for record in reading.records]
    digests, unreadable = survey(
        list(dict.fromkeys(record.path for record in everything)), _undecodable
    )
    records = [record for record in everything if record.path in digests]

    counts: dict[str, Counter[str]] = {record.domain: Counter() for record in records}
    for record in records:
        if record.label is not None:
            counts[record.domain][record.label] += 1
    classes = sorted(set().union(*counts.values()))
    copies = _copies(records, digests)
    if confused := sum(len({r.label for r in group} - {None}) > 1 for group in copies):
        notes.append(f"{confused:,} images have copies under another class.")
    if len(classes) < 2:
        notes.append(
            "Training needs labelled images of two classes or more, each class in a folder of its"
            " own."
        )
    if len(unreadable) > (share := DataConfig().most_unreadable) * len(everything):
        notes.append(f"train refuses data of which more than {share:.0%} is unreadable.")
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
        "command": _command(readings, root, layout) if len(classes) > 1 else None,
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


def _command(readings: list[Reading], root: str | None, layout: Layout) -> str:
    sources, options = [], []
    for reading in readings:
        path = f"./{reading.path}" if reading.path.startswith("-") else reading.path
        if any(record.label is not None for record in reading.records):
            sources.append(path)
        else:
            options += ["--target", path]
    options += ["--root", root] if root else []
    options += ["--layout", layout] if layout != "auto" else []
    return shlex.join(["afield", "train", *sources, *options, "--out", "runs/first"])
