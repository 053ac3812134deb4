"""Which images must stay together, and what to say where a score may be too good."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from afield._console import quoted
from afield._errors import UserError, first_few, suggest
from afield._images.near_copies import first_of_each
from afield._readers.columns.groups import LEAST_GROUPS, can_split
from afield._readers.file_names import BY_FOLDER
from afield._readers.records import Reading
from afield._store.dataset import Dataset, Item

Sets = Sequence[Sequence[str]]  # of the digests of near copies

NO_GROUP = "none"  # as --group, no column
_TOO_GOOD = "Images of one group on both sides of the split make the validation score too good."


def settle_groups(
    sources: Sequence[Reading], asked: str | None, has_classes: bool = True
) -> list[str]:
    """Keeps the groups that tables gave unasked only if a split can use them. Returns notes."""
    if asked:
        return group_notes(sources, asked)
    grouped = [reading for reading in sources if any(r.group for r in reading.records)]
    notes = [
        f"{reading.path} has the column '{name}', which looks like a group. {_TOO_GOOD} To keep"
        f" each on one side, pass --group {quoted(name)}."
        for reading in sources
        for name in reading.likely_groups[:1]
        if not any(reading is own for own in grouped)
    ]
    records = [record for reading in sources for record in reading.records]
    sizes = Counter(record.group for record in records if record.group)
    names = list(dict.fromkeys(name for own in grouped for name in own.likely_groups[:1]))
    column, repeats = first_few(map(repr, names)), len(sizes) < sizes.total()
    strata = [record.label and (record.label if has_classes else "any") for record in records]
    if names and repeats and can_split([record.group for record in records], strata):
        return [
            f"Images are grouped by {column} ({len(sizes):,} groups), so that validation holds out"
            f" whole groups. To split by image, pass --group {NO_GROUP}.",
            *notes,
        ]
    for reading in grouped:
        reading.records = [record._replace(group=None) for record in reading.records]
    if names and repeats and len(sizes) >= LEAST_GROUPS:
        notes.append(
            f"The column {column} has too few groups in each class to hold some out, so it is not"
            f" used. {_TOO_GOOD} To use it anyway, pass --group {quoted(names[0])}."
        )
    return notes


def group_notes(sources: Sequence[Reading], asked: str) -> list[str]:
    """On the groups that --group names."""
    if asked == NO_GROUP:
        return []
    if lacking := [r for r in sources if not any(record.group for record in r.records)]:
        if len(lacking) < len(sources):
            return [f"--group {asked} gives no groups in {first_few(r.path for r in lacking)}."]
        if asked == BY_FOLDER:
            raise UserError(f"--group {asked} needs a subfolder for each group inside each class.")
        columns = {name for reading in sources for name in reading.columns}
        raise UserError(
            f"No source has a filled column '{asked}', which --group names."
            f" {suggest(asked, [*columns, BY_FOLDER])}"
        )
    return []


def join_groups(items: list[Item], near: Sets, notes: list[str]) -> list[Item]:
    """Near copies of one class become a group, and groups that share an image become one."""
    rows_of = defaultdict(list)
    for row, item in enumerate(items):
        rows_of[item.digest].append(row)
    sizes, joined, sprawling = Counter((item.domain, item.label) for item in items), [], set()
    for digests in near:
        by_class = defaultdict(list)
        for row in (row for digest in digests for row in rows_of.get(digest, ())):
            by_class[items[row].label].append(row)
        for label, rows in by_class.items():
            spread = Counter(items[row].domain for row in rows)
            if len({items[row].digest for row in rows}) < 2:
                continue
            if any(2 * count > sizes[domain, label] for domain, count in spread.items()):
                sprawling.add(str(label))
            else:
                joined.append(rows)
    present = [[items[rows_of[d][0]] for d in digests if d in rows_of] for digests in near]
    notes += _on_near_copies(present, sprawling)

    members = defaultdict(list)
    for row, item in enumerate(items):
        if item.group is not None:
            members[item.group].append(row)
    if not members and not joined:
        return items
    bonds = (*joined, *members.values(), *rows_of.values())
    firsts = first_of_each(len(items), [(rows[0], row) for rows in bonds for row in rows[1:]])
    # Named by content, so that the split does not depend on the order of the files.
    names: dict[int, str] = {}
    for rows in joined:
        own = f"copies-{min(items[row].digest for row in rows)}"
        names[firsts[rows[0]]] = min(own, names.get(firsts[rows[0]], own))
    for name in sorted(members, reverse=True):
        names[firsts[members[name][0]]] = name
    return [item._replace(group=names.get(n)) for item, n in zip(items, firsts, strict=True)]


def leaks(dataset: Dataset, near: Sets) -> Iterator[str]:
    """Of the splits that the user made, which afield leaves as they are."""
    trained = {item.digest for item in dataset.train}
    groups = {item.group for item in dataset.train} - {None}
    beside = {d for digests in near if not trained.isdisjoint(digests) for d in digests} - trained
    for role in ("validation", "test"):
        items: list[Item] = getattr(dataset, role)
        for kind, paths in (
            ("share a group with", [item.path for item in items if item.group in groups]),
            ("are near copies of", [item.path for item in items if item.digest in beside]),
        ):
            if paths:
                yield (
                    f"{len(paths):,} of the {len(items):,} {role} images {kind} training images,"
                    f" which makes their score too good: {first_few(paths, 3)}."
                )


def _on_near_copies(sets: list[list[Item]], sprawling: set[str]) -> Iterator[str]:
    """Counts pictures whatever their labels, so that `check` and `train` give one figure."""
    if sets := [own for own in sets if len(own) > 1]:
        counts = Counter(item.domain for own in sets for item in own)
        each = first_few(f"{count:,} in {domain}" for domain, count in sorted(counts.items()))
        yield (
            f"{counts.total():,} source images are near copies of others ({each}), such as"
            f" {sets[0][0].path} and {sets[0][1].path}. Those of one class stay on one side of the"
            " validation split, whose score would otherwise be too good."
        )
    if mixed := [by for own in sets if len(by := {item.label: item.path for item in own}) > 1]:
        yield (
            f"Sets of near copies with different labels: {len(mixed):,}, such as"
            f" {' and '.join([*mixed[0].values()][:2])}. Check those labels."
        )
    if sprawling:
        yield (
            f"Most images of {first_few(sorted(sprawling))} are near copies of each other, and no"
            " split can keep them apart. Add images that differ more."
        )
