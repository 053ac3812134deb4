"""A run's two lists of images to label: one that teaches, and one that measures."""

import itertools
from collections.abc import Iterable, Mapping
from pathlib import Path

from afield._files import write_atomically
from afield._labels.store import LabelStore
from afield._store import run_folder
from afield._store.dataset import Dataset
from afield._store.label_files import write_labels
from afield._store.run_folder import ROWS_TO_LABEL

_MOST_SKIPPED = 20
Wanted = tuple[Mapping[str, bool], list[str]]  # the strata of the draw, and the images to teach


def write_lists(
    folder: Path, store: LabelStore, dataset: Dataset, wanted: Mapping[str, Wanted]
) -> None:
    """Several sites take turns in each list. This also saves the store."""
    store, to_label, to_teach, skipped = store.for_a_new_run(), [], [], []
    for site in dataset.sites:
        here = {item.digest for item in store.population(site)} - store.learnt
        to_label.append(store.plan(site, wanted[site][0], ROWS_TO_LABEL))
        to_teach.append([digest for digest in wanted[site][1] if digest in here])
        skipped += store.skipped(site)
    write_atomically(folder / run_folder.IMAGES, dataset.to_json())
    store.to_teach = _in_turn(to_teach)[:ROWS_TO_LABEL]
    store.save(folder)
    skipped = skipped[:_MOST_SKIPPED]
    lists = {
        run_folder.TO_LABEL: _in_turn(to_label)[: ROWS_TO_LABEL - len(skipped)] + skipped,
        run_folder.TO_TEACH: store.to_teach,
    }
    for name, digests in lists.items():
        if digests and not (folder / name).exists():  # someone may have begun to fill it in
            write_labels(folder / name, ((store.images[own].path, "") for own in digests))


def _in_turn(lists: Iterable[list[str]]) -> list[str]:
    return [own for turn in itertools.zip_longest(*lists) for own in turn if own]
