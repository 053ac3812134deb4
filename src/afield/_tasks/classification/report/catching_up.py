"""The `adapt` steps that give a model, trained anew, the sites and labels of an adapted one."""

import itertools
import os
import statistics
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from afield._readers.moved import load_dataset
from afield._store.card import SOURCES, SiteCard, load_card
from afield._store.metrics import read_recorded_settings
from afield._store.run_folder import CONFIG, IMAGES, LABELS

_READING = ("root", "image_column", "label_column", "group")


class _Target(NamedTuple):
    path: str
    reading: list[str]  # the options that it was read with
    site: str
    is_new: bool  # `train` was not given it


def catching_up(runs: list[Path], has_labels: bool) -> list[list[str]]:
    """The options of each step. `runs` go from the trained one to the newest.

    Priors and wishes come from the newest model, since the labelling page sets them too.
    """
    first, card = load_card(runs[0]), load_card(runs[-1])
    trained = {own.site: _settings(own) for own in (*first.other_sites, first)}
    settings = {own.site: _settings(own) for own in (*card.other_sites, card)}
    targets, founding = _targets_of(runs)
    new = [name for name in card.classes if name not in first.classes]
    classes = [word for name in new for word in ("--new-class", name)]
    labels = ["--labels", str(runs[-1] / LABELS)] * has_labels + classes

    steps = []
    if founding:  # or else its labels would go to the next target's site
        own = load_card(founding).site
        steps += [["--labels", str(founding / LABELS), *classes], settings.get(own, [])]
    arriving = _naming([own for own in targets if own.is_new], {})
    changed = [
        next(own for own in targets if own.site == site)  # one path is enough to name a site
        for site in dict.fromkeys(own.site for own in targets)
        if settings.get(site, []) != trained.get(site, [])
    ]
    asking = _naming(changed, settings)
    if not any(own.reading for own in targets):  # which would hold for the labels too
        # Given together, one site's labels also start the head of the next.
        arriving, labels = [], [*itertools.chain(*arriving), *labels]
        if len(settings.keys() - {SOURCES}) == 1 and not new:
            labels, asking = labels + settings[card.site], []
    steps += [*arriving, labels, *asking]
    return [words for words in steps if words]


def _targets_of(runs: list[Path]) -> tuple[list[_Target], Path | None]:
    """In the order of their arrival. Also the run, if any, whose labels alone made a site."""
    targets: dict[str, _Target] = {}
    founding = None
    for run in runs:
        recipe = read_recorded_settings(run / CONFIG)
        asked = recipe.adapt or recipe.data
        if not (paths := [*map(str, asked.get("target", ()))]):
            founding = founding or (run if recipe.adapt and not targets else None)
            continue
        given = (key for key in _READING if asked.get(key))
        reading = [word for key in given for word in (f"--{key.replace('_', '-')}", asked[key])]
        for path, site in zip(paths, _sites_of(paths, run), strict=True):
            targets.setdefault(path, _Target(path, reading, site, is_new=bool(recipe.adapt)))
    return [*targets.values()], founding


def _sites_of(paths: list[str], run: Path) -> list[str]:
    """Where most of a folder's images went. A table goes by the order of the run's sites."""
    dataset, found = load_dataset(run / IMAGES), []
    for from_the_end, path in enumerate(paths, -len(paths)):
        inside = os.path.join(os.path.abspath(path), "")
        sites = [i.site for i in dataset.target if i.site and i.path.startswith(inside)]
        found.append(statistics.mode(sites or dataset.sites[from_the_end:][:1]))
    return found


def _naming(targets: list[_Target], settings: Mapping[str, list[str]]) -> list[list[str]]:
    """A step for each stretch of targets that have the same options."""
    stretches = itertools.groupby(targets, lambda own: own.reading + settings.get(own.site, []))
    return [
        [*(word for own in stretch for word in ("--target", own.path)), *options]
        for options, stretch in stretches
    ]


def _settings(site: SiteCard) -> list[str]:
    words = ["--max-error", f"{site.review.max_error:g}"] if site.review.max_error else []
    for option, shares in (("--recall", site.review.recall), ("--priors", site.priors)):
        words += [word for name, share in shares.items() for word in (option, f"{name}={share:g}")]
    return words
