"""Reading the labels that a person gave, and catching their typing mistakes."""

import difflib
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from afield._dataset.groups import group_notes
from afield._dataset.roles import settle_held_out
from afield._dataset.splits import items_of
from afield._dataset.survey import digest_all
from afield._errors import UserError, suggest
from afield._names import class_key
from afield._readers.label_file import MissingImages
from afield._readers.reading import read_path, unify_classes
from afield._readers.records import Columns, Record
from afield._store.dataset import Item
from afield._store.labels import Drawn
from afield._store.run_folder import LABELS

_LEAST_LIKENESS = 0.85


class LabelTable(NamedTuple):
    path: str
    items: list[Item]  # in the table's order, with any rows that are not filled in
    unreadable: dict[str, str] = {}  # the reason for each labelled path
    notes: list[str] = []
    hint: str = ""  # how to get labels, if it has none
    is_the_list: bool = False  # whether it is known to answer the random draw
    drawn: Mapping[str, Drawn] = {}  # where a run knows that of an image
    as_given: Mapping[str, str] = {}  # each path as the user would write it
    listed: Mapping[str, str] = {}  # "random" or "chosen", where its rows say so, by digest


def likely_meant(name: str, classes: Collection[str]) -> str | None:
    """The class that `name` may be a slip for. Names that differ in a number are apart."""
    key = class_key(name)
    keys = {class_key(own): own for own in classes if _numbers(own) == _numbers(name)}
    slips = [own for own in keys if own != key and _is_one_slip(key, own)]
    near = slips or difflib.get_close_matches(key, keys.keys() - {key}, 1, _LEAST_LIKENESS)
    return keys[near[0]] if near else None


def as_items(records: Iterable[Record], skipped: dict[str, str]) -> list[Item]:
    """With their checksums as they are now. `skipped` gains those that cannot be read."""
    records = list(records)
    digests, unreadable = digest_all([record.path for record in records])
    skipped |= unreadable
    return items_of(records, digests)


def _is_misspelt(name: str, names: Sequence[str]) -> bool:
    alike = difflib.get_close_matches(name, names, cutoff=0.8)
    return any([*filter(str.isdigit, own)] == [*filter(str.isdigit, name)] for own in alike)


def read_table(
    path: str,
    root: str | None,
    columns: Columns,
    classes: Sequence[str],
    listed: Mapping[str, str],
    known: Mapping[str, str] | None = None,
    is_ours: bool = False,
    to_score: bool = False,
) -> LabelTable:
    """Any labelled images, as a folder or a table.

    `listed` has the checksum that each path had when the run was made, and `known` the one that a
    row is already known to mean. `is_ours` says that afield wrote the rows. Labels that are
    only `to_score` a model may contradict each other.
    """
    try:
        reading = read_path(path, root=root, classes=classes, columns=columns)
    except MissingImages as error:
        if not (is_ours or known):
            raise
        reading = error.reading
    if is_ours or known:  # whose rows may outlive their images
        reading.notes.clear()
    settle_held_out(reading, classes, columns.kind)
    if reading.problem:
        raise UserError(f"{reading.problem} Give each image the name of one class.")
    # Scoring leaves out a tag that the model lacks, but a misspelt one would count as absent.
    for name in (own for own in reading.strays if not to_score or _is_misspelt(own, classes)):
        raise UserError(
            f"{reading.path} has the tag '{name[:80]}', which the model lacks."
            f" {suggest(name, classes)} To add a tag, train again with this table as a source."
        )
    notes = [*reading.notes]
    if not columns.kind:
        notes += unify_classes([reading], classes, are_typed=os.path.isfile(path))
    records = [record._replace(path=os.path.abspath(record.path)) for record in reading.records]
    if to_score and columns.group:
        notes += group_notes([reading], columns.group)
    if not (is_ours or known or to_score) and all(record.label is None for record in records):
        notes.append(f"{reading.path} has no labels. {reading.hint}".rstrip())
    if is_ours or known:
        records = [record for record in records if record.label is not None]
    known = known or {}
    digests, unreadable = digest_all([r.path for r in records if r.path not in known])
    digests |= dict(known) | _renamed(path, records, digests, listed, known, is_ours)
    items, first = items_of(records, digests), dict[str, Item]()
    for item in (own for own in items if own.label is not None and not to_score):
        if (other := first.setdefault(item.digest, item)).label != item.label:
            copy = f" (as its copy {item.path})" * (item.path != other.path)
            raise UserError(
                f"{reading.path} labels {other.path} both '{other.label}' and '{item.label}'"
                f"{copy}. Keep one of the two."
            )
    lost = {r.path: unreadable[r.path] for r in records if r.label and r.path not in digests}
    as_given = {os.path.abspath(record.path): record.path for record in reading.records}
    lists = {digests[r.path]: r.listed for r in records if r.listed and r.path in digests}
    return LabelTable(reading.path, items, lost, notes, reading.hint, False, {}, as_given, lists)


def _renamed(
    table: str,
    records: Sequence[Record],
    now: Mapping[str, str],
    listed: Mapping[str, str],
    known: Mapping[str, str],
    is_ours: bool,
) -> dict[str, str]:
    """The checksums of the rows whose names have since gone, or passed to other images.

    A table that was saved before that means the images as they were.
    """
    ours, meant = set(listed.values()), dict[str, str]()
    for path in (r.path for r in records if r.label is not None and r.path not in known):
        if path not in listed or now.get(path) == listed[path]:
            continue
        if path not in now:
            meant |= {path: listed[path]} if is_ours else {}
        elif os.path.isfile(table) and (is_ours or now[path] in ours):
            if os.stat(table).st_mtime_ns <= os.stat(path).st_ctime_ns:
                meant[path] = listed[path]
            elif is_ours and os.path.basename(table) != LABELS:
                raise UserError(
                    f"{table} was saved after {path} became another image than the one listed, so"
                    " its label could mean either. Put the files back as they were. Or, if the"
                    " labels are of the files as they are now, move the table out of the run and"
                    " give it to afield adapt as --labels, with --target."
                )
            elif is_ours:
                meant[path] = listed[path]
    return meant


def check_new_classes(labels: Collection[str], classes: list[str], meant: Collection[str]) -> None:
    """`meant` are new classes that the person has confirmed."""
    accepted, confirmed = list(classes), set(map(class_key, meant))
    for name, _ in Counter(name for name in labels if name not in classes).most_common():
        if class_key(name) not in confirmed and (other := likely_meant(name, accepted)):
            raise UserError(
                f"The label '{name}' is not a class, and looks like '{other}'. Mend it, or if it is"
                " a new class, name it with --new-class."
            )
        accepted.append(name)


def _numbers(name: str) -> list[str]:
    return re.findall(r"\d+", name)


def _is_one_slip(typed: str, meant: str) -> bool:
    """A letter too many, too few or wrong, or two swapped. Too easy in the shortest names."""

    def shortened(word: str) -> set[str]:
        return {word, *(word[:n] + word[n + 1 :] for n in range(len(word)))}

    return len(meant) > 2 and not shortened(typed).isdisjoint(shortened(meant))
