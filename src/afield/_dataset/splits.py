"""From roles to a dataset: skipping the unreadable, limiting labels, holding out validation."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial

from afield._dataset.groups import Sets, join_groups, leaks
from afield._dataset.remarks import imbalance, on_confused_copies, on_imbalance
from afield._dataset.roles import DataConfig, Roles
from afield._errors import UserError, first_few
from afield._images.near_copies import near_sets, sketches_of
from afield._readers.records import Record
from afield._seeds import derive_seed
from afield._store.dataset import Dataset, Item

_GROUPS_A_CLASS, _MOST_FOR_GROUPS, _FEW_GROUPS = 3, 0.3, 10


def make_dataset(
    roles: Roles,
    digests: Mapping[str, str],
    unreadable: Mapping[str, str],
    config: DataConfig,
    seed: int,
    near: Sets = (),
) -> Dataset:
    _refuse_past_share(roles, unreadable, config.most_unreadable)

    items = partial(items_of, digests=digests)
    if roles.identities:  # no validation image is held out by a table's groups
        roles = replace(roles, sources=[record._replace(group=None) for record in roles.sources])
    given = items(record for record in roles.sources if record.split == "validation")
    pool = items(record for record in roles.sources if record.split != "validation")
    if not pool:
        pool, given = given, []
    domains = list(dict.fromkeys(item.domain for item in pool))
    pool.sort(key=lambda item: (item.label, *item.blind_key()))
    spare: list[Item] = []
    if config.labels_per_class:
        pool, spare = _keep_labels(pool, config.labels_per_class, seed)
    notes = [*roles.notes]
    # Labels that are no classes have no say in the split.
    labels = {} if roles.has_classes else {item.path: item.label for item in pool}
    pool = join_groups([i._replace(label=None) for i in pool] if labels else pool, near, notes)
    # A domain that came with no validation folder still gives its share.
    presplit = {record.domain for record in roles.sources if record.split} if given else set()
    train, validation = (
        [item._replace(label=labels.get(item.path, item.label)) for item in side]
        for side in _hold_out(pool, config.validation, seed, presplit)
    )
    classes = roles.named or class_names(train)
    validation += _usable(given, train, notes, roles.has_classes)
    held = {key for item in validation for key in (item.digest, _unit(item))}
    unlabeled = [i for i in items(roles.unlabeled) + spare if held.isdisjoint((i.digest, _unit(i)))]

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
        has_classes=roles.has_classes,
        sites=list(dict.fromkeys(record.site for record in roles.target if record.site)),
        site_of_path=roles.batch_of_path,
    )
    # No camera is expected to see every identity.
    are_classes = roles.has_classes and not roles.identities
    notes += [*(class_gaps(train + validation) if are_classes else ()), *_copies(dataset)]
    notes += leaks(dataset, near)
    if are_classes:
        notes += _on_classes(items((*roles.sources, *roles.target, *roles.test)))
    is_grouped = any(record.group for record in roles.sources)
    if is_grouped and (count := len(set(map(_unit, validation)))) < _FEW_GROUPS:
        notes.append(f"Validation holds only {count} groups, so its score is largely chance.")
    return dataset


def items_of(records: Iterable[Record | Item], digests: Mapping[str, str]) -> list[Item]:
    """Those that could be read."""
    return [
        Item(os.path.abspath(r.path), digests[r.path], r.label, r.domain, r.group, r.site)
        for r in records
        if r.path in digests
    ]


def near_copies_in(roles: Roles, digests: Mapping[str, str], config: DataConfig) -> Sets:
    """Among the sources and the test. Frames of one identity are meant to be alike."""
    records = [*roles.sources, *roles.test] if config.near_copies and not roles.identities else []
    return near_sets(
        sketches_of({digests[r.path]: r.path for r in records if r.path in digests})[0]
    )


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


def _on_classes(items: list[Item]) -> Iterable[str]:
    yield from on_confused_copies(items)
    if gaps := [on_imbalance(*found) for found in imbalance(items).items()]:
        yield f"The classes are imbalanced, so mind the balanced accuracy. In {first_few(gaps, 3)}."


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


def _unit(item: Item) -> str:
    """What a split keeps whole."""
    return item.digest if item.group is None else f"group {item.group}"


def _shuffled_cells(items: list[Item], *salt: object) -> Iterable[list[Item]]:
    """The items of each class of each domain, in an order that their content decides."""
    cells = defaultdict(list)
    for item in sorted(items, key=lambda item: (derive_seed(*salt, _unit(item)), item.digest)):
        cells[item.domain, item.label].append(item)
    return cells.values()


def _keep_labels(items: list[Item], count: int, seed: int) -> tuple[list[Item], list[Item]]:
    kept = {item for cell in _shuffled_cells(items, seed, "labels") for item in cell[:count]}
    spare = [item._replace(label=None) for item in items if item not in kept]
    return [item for item in items if item in kept], spare


def _hold_out(
    items: list[Item], share: float, seed: int, exempt: set[str]
) -> tuple[list[Item], list[Item]]:
    """Stratified, and by content and group, so that copies of an image fall on one side."""
    held: set[str] = set()
    cells = list(_shuffled_cells(items, seed, "validation"))
    must_train = {_unit(item) for item in items if item.domain in exempt}
    for cell in cells:
        largest, size = Counter(map(_unit, cell)).most_common(1)[0]
        must_train.add(largest if 2 * size > len(cell) else _unit(cell[-1]))
    for cell in cells:
        sizes = Counter(_unit(item) for item in cell if item.group is not None)
        own_share = share
        if share and 2 * sizes.total() > len(cell):  # one or two groups would say next to nothing
            own_share = max(share, min(_GROUPS_A_CLASS / len(sizes), _MOST_FOR_GROUPS))
        wanted, taken = int(own_share * len(cell) + 0.5), sum(sizes[u] for u in sizes if u in held)
        for unit in map(_unit, cell):
            if taken >= wanted:
                break
            if unit in sizes and (unit in held or unit in must_train):
                continue
            if not taken or taken + sizes[unit] / 2 <= wanted:
                held.add(unit)
                taken += sizes[unit] or 1
    held -= must_train
    return [i for i in items if _unit(i) not in held], [i for i in items if _unit(i) in held]


def _usable(
    validation: list[Item], train: list[Item], notes: list[str], has_classes: bool
) -> list[Item]:
    """The user's own validation images, without those that cannot validate."""
    seen = {item.digest for item in train}
    classes = {item.label for item in (*train, *(() if has_classes else validation))}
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
        if extra := len(items) - len({item.digest for item in items}):
            yield f"{extra:,} {role} images are copies of others there, and each counts again."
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
