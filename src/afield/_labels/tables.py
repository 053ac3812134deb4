"""A table of labels that the user names, with what any run knows of how its images were drawn."""

import os
from collections.abc import Sequence
from pathlib import Path

from afield._labels.reading import LabelTable, read_table
from afield._labels.store import TABLES, LabelStore
from afield._readers.moved import as_they_are_now, load_dataset
from afield._readers.records import Columns
from afield._store.dataset import Item
from afield._store.labels import Drawn
from afield._store.run_folder import CONFIG, IMAGES, TO_LABEL


def given_table(
    path: str,
    root: str | None,
    columns: Columns,
    classes: Sequence[str],
    ours: LabelStore,
    to_score: bool,
) -> tuple[LabelTable, LabelStore | None]:
    """Also returns the store of the run whose own table it is, if it is one."""
    file = Path(path)
    is_a_runs = all((file.parent / name).is_file() for name in (IMAGES, CONFIG, file.name))
    if file.name in TABLES and is_a_runs and not (columns.image or columns.label):
        dataset = load_dataset(file.parent / IMAGES, root)
        theirs = LabelStore.open(file.parent, dataset, classes, root, columns.group, columns.kind)
        if rows := theirs.rows_of(file.name):
            items = [Item(own.path, own.digest, own.label, own.site, own.group) for own in rows]
            now = as_they_are_now(items)
            items = [now.get(item, item) for item in items]
            # Another run's random labels are so here only if they answer this run's draw.
            drawn: dict[str, Drawn] = {o.digest: o.drawn for o in rows if o.drawn != "random"}
            return LabelTable(path, items, is_the_list=file.name == TO_LABEL, drawn=drawn), theirs
    listed = {os.path.abspath(item.path): digest for digest, item in ours.images.items()}
    return read_table(path, root, columns, classes, listed, to_score=to_score), None
