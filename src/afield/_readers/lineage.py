"""From an adapted run back to the run that was trained, which knows the source images."""

import contextlib
import os
import tomllib
from pathlib import Path
from typing import NamedTuple

from afield._errors import UserError
from afield._files import read_text
from afield._readers.moved import load_dataset
from afield._store.card import load_card
from afield._store.dataset import Dataset
from afield._store.run_folder import CONFIG, IMAGES


class Lineage(NamedTuple):
    runs: list[Path]  # the run itself, then the one that it was adapted from, and so on
    dataset: Dataset  # of the last of those


def lineage_of(run: Path, dataset: Dataset) -> Lineage:
    """As far back as the runs are still there."""
    runs = [run]
    while not dataset.train and (earlier := _adapted_from(runs)):
        runs.append(earlier[0])
        dataset = earlier[1]
    return Lineage(runs, dataset)


def _adapted_from(runs: list[Path]) -> tuple[Path, Dataset] | None:
    run = Path(os.path.abspath(runs[-1]))
    try:
        named = Path(tomllib.loads(read_text(run / CONFIG, most_bytes=1 << 26))["adapt"]["model"])
    except (UserError, ValueError, KeyError, TypeError):
        return None
    # The path is as it was typed, in a folder that is not recorded. The two may also have moved.
    places = [*(start / named for start in (*run.parents, Path.cwd())), run.parent / named.name]
    seen, card = {os.path.realpath(own) for own in runs}, load_card(run)
    for place in dict.fromkeys(places):
        if os.path.isfile(place / IMAGES) and os.path.realpath(place) not in seen:
            with contextlib.suppress(UserError):
                # Another run may have taken the name since.
                if set(load_card(place).classes) <= set(card.classes):
                    return place, load_dataset(place / IMAGES)
    return None
