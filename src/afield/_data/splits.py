"""From roles to a dataset: skipping the unreadable, limiting labels, holding out validation."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from afield._console import log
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
    for path, reason in unreadable.items():
        log.warning(f"Skipping {path}: {reason}.")
    _refuse_past_share(roles, unreadable, config.most_unreadable)

    def items(records: Iterable[Record]) -> list[Item]:
        return [
            Item(os.path.abspath(r.path), digests[r.path], r.label, r.domain)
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
    if given:
        train, validation = pool, _drop_copies(given, pool, notes)
    else:
        train, validation = _hold_out(pool, config.validation, seed)
    classes = class_names(train)
    validation = (
        [item for item in validation if item.label in set(classes)] if given else validation
    )

    dataset = Dataset(
        classes=classes,
        domains=domains,
        train=train,
        validation=validation,
        unlabeled=sorted(items(roles.unlabeled) + spare, key=Item.blind_key),
        target=sorted(items(roles.target), key=Item.blind_key),
        test=items(roles.test),
        skipped=dict(unreadable),
        notes=notes,
    )
    notes += [*class_gaps(train + validation), *_copies(dataset)]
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
    }
    for role, records in groups.items():
        bad = [record.path for record in records if record.path in unreadable]
        if bad and (len(bad) > share * len(records) or len(bad) == len(records)):
            raise UserError(
                f"{len(bad):,} of the {len(records):,} {role} images are unreadable, such as"
                f" {bad[0]} ({unreadable[bad[0]]}). The limit is {share:.0%}. Mend or remove them,"
                " or raise it with --set data.most_unreadable=0.5."
            )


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


def _hold_out(items: list[Item], share: float, seed: int) -> tuple[list[Item], list[Item]]:
    """Stratified, and by content, so that copies of an image fall on one side."""
    held: set[str] = set()
    cells = list(_shuffled_cells(items, seed, "validation"))
    must_train = {cell[-1].digest for cell in cells}
    for cell in cells:
        held.update(item.digest for item in cell[: int(share * len(cell) + 0.5)])
    held -= must_train
    return [i for i in items if i.digest not in held], [i for i in items if i.digest in held]


def _drop_copies(validation: list[Item], train: list[Item], notes: list[str]) -> list[Item]:
    seen = {item.digest for item in train}
    if copies := [item.path for item in validation if item.digest in seen]:
        notes.append(
            f"{len(copies):,} validation images are copies of training images, "
            f"and are left out: {first_few(copies, 3)}."
        )
    return [item for item in validation if item.digest not in seen]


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
