"""From roles to a dataset: skipping the unreadable, limiting labels, holding out validation."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from afield._data.dataset import Dataset, Item
from afield._data.records import Record
from afield._data.roles import DataConfig, Roles
from afield._errors import UserError, first_few
from afield._seeds import derive_seed


def make_dataset(
    roles: Roles,
    digests: Mapping[str, str],
    unreadable: Mapping[str, str],
    config: DataConfig,
    seed: int,
) -> Dataset:
    _refuse_past_share(roles, unreadable, config.most_unreadable)

    def items(records: Iterable[Record]) -> list[Item]:
        return [
            Item(os.path.abspath(r.path), digests[r.path], r.label, r.domain, r.group)
            for r in records
            if r.path in digests
        ]

    given = items(record for record in roles.sources if record.split == "validation")
    pool = items(record for record in roles.sources if record.split != "validation")
    if not pool:
        pool, given = given, []
    domains = list(dict.fromkeys(item.domain for item in (*pool, *given)))
    pool.sort(key=lambda item: (item.label, *item.blind_key()))
    spare: list[Item] = []
    if config.labels_per_class:
        pool, spare = _keep_labels(pool, config.labels_per_class, seed)
    notes = [*roles.notes]
    # A domain that came with no validation folder still gives its share.
    presplit = {record.domain for record in roles.sources if record.split} if given else set()
    train, validation = _hold_out(pool, config.validation, seed, presplit)
    classes = class_names(train)
    validation += _usable(given, train, notes)
    held = {item.digest for item in validation}
    unlabeled = [item for item in items(roles.unlabeled) + spare if item.digest not in held]

    dataset = Dataset(
        classes=classes,
        domains=domains,
        train=train,
        validation=validation,
        unlabeled=sorted(unlabeled, key=Item.blind_key),
        target=sorted(items(roles.target), key=Item.blind_key),
        test=items(roles.test),
        skipped=dict(unreadable),
        notes=notes,
        gallery=items(roles.gallery),
    )
    # No camera is expected to see every identity.
    notes += [*([] if roles.identities else class_gaps(train + validation)), *_copies(dataset)]
    return dataset


def class_names(labelled: Iterable[Item | Record]) -> list[str]:
    classes = sorted({str(item.label) for item in labelled})
    if len(classes) < 2:
        found = f"only the class '{classes[0]}'" if classes else "no labelled image to train on"
        raise UserError(
            f"The sources hold {found}; a classifier needs two classes or more. Add another class, "
            "or name the folder that holds all the class folders."
        )
    return classes


def class_gaps(labelled: Iterable[Item | Record]) -> list[str]:
    """A sentence for each domain that lacks some of the classes."""
    present = defaultdict(set)
    for item in labelled:
        present[item.domain].add(str(item.label))
    every = set().union(*present.values())
    return [
        f"The domain '{domain}' has no images of: {first_few(sorted(every - own), 8)}."
        for domain, own in present.items()
        if own != every
    ]


def _refuse_past_share(roles: Roles, unreadable: Mapping[str, str], share: float) -> None:
    groups = {
        "source": roles.sources,
        "target": roles.target,
        "unlabelled": roles.unlabeled,
        "test": roles.test,
        "gallery": roles.gallery,
    }
    for role, records in groups.items():
        bad = [record.path for record in records if record.path in unreadable]
        # A run's methods may count on its target, so some of that must be left.
        if len(bad) > share * len(records) or (role == "target" and 0 < len(bad) == len(records)):
            allowance = f", or pass --set {allowing(len(bad), len(records))}"
            raise UserError(
                f"{len(bad):,} of the {len(records):,} {role} images are unreadable, such as"
                f" {bad[0]} ({unreadable[bad[0]]}). The limit is {share:.0%}. Mend or remove them"
                f"{allowance if len(bad) < len(records) else ''}."
            )


def allowing(unreadable: int, total: int) -> str:
    """The setting under which so many unreadable images are skipped."""
    return f"data.most_unreadable={min(100 * unreadable // total + 1, 100) / 100}"


def _shuffled_cells(items: list[Item], *salt: object) -> Iterable[list[Item]]:
    """The items of each class of each domain, in an order that their content decides."""
    cells = defaultdict(list)
    for item in sorted(items, key=lambda item: derive_seed(*salt, item.digest)):
        cells[item.domain, item.label].append(item)
    return cells.values()


def _keep_labels(items: list[Item], count: int, seed: int) -> tuple[list[Item], list[Item]]:
    kept = {item for cell in _shuffled_cells(items, seed, "labels") for item in cell[:count]}
    spare = [item._replace(label=None) for item in items if item not in kept]
    return [item for item in items if item in kept], spare


def _hold_out(
    items: list[Item], share: float, seed: int, exempt: set[str]
) -> tuple[list[Item], list[Item]]:
    """Stratified, and by content, so that copies of an image fall on one side."""
    held: set[str] = set()
    cells = list(_shuffled_cells(items, seed, "validation"))
    must_train = {cell[-1].digest for cell in cells}
    must_train.update(item.digest for item in items if item.domain in exempt)
    for cell in cells:
        held.update(item.digest for item in cell[: int(share * len(cell) + 0.5)])
    held -= must_train
    return [i for i in items if i.digest not in held], [i for i in items if i.digest in held]


def _usable(validation: list[Item], train: list[Item], notes: list[str]) -> list[Item]:
    """The user's own validation images, without those that cannot validate."""
    seen, classes = {item.digest for item in train}, {item.label for item in train}
    if copies := [item.path for item in validation if item.digest in seen]:
        notes.append(
            f"{len(copies):,} validation images are copies of training images, "
            f"and are left out: {first_few(copies, 3)}."
        )
    if strays := sorted({str(item.label) for item in validation if item.label not in classes}):
        notes.append(f"Classes with only validation images are left out: {first_few(strays)}.")
    return [item for item in validation if item.digest not in seen and item.label in classes]


def _copies(dataset: Dataset) -> Iterable[str]:
    sources = Counter(item.digest for item in (*dataset.train, *dataset.validation))
    if extra := sources.total() - len(sources):
        yield (
            f"{extra:,} source images are copies of others; each stays on one side of the"
            " validation split."
        )
    for role, items in (("target", dataset.target), ("test", dataset.test)):
        if copies := [item.path for item in items if item.digest in sources]:
            yield (
                f"{len(copies):,} {role} images are copies of source images, which flatters "
                f"their score: {first_few(copies, 3)}."
            )
    seen = {item.digest for item in (*dataset.target, *dataset.unlabeled)}
    if copies := [item.path for item in dataset.test if item.digest in seen]:
        yield (
            f"{len(copies):,} test images are also among the target or unlabelled images, so "
            f"training may see them: {first_few(copies, 3)}."
        )
