"""The `adapt` steps that give a model, trained anew, the sites and labels of an adapted one."""

import itertools
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from afield._console import options
from afield._readers.records import Columns
from afield._store.card import SOURCES, Card, load_card
from afield._store.metrics import read_recorded_settings
from afield._store.run_folder import CONFIG, LABELS
from afield._tasks.sites import newest_last


class _Target(NamedTuple):
    path: str
    reading: list[str]  # the options that it was read with
    site: str  # empty if the run does not say
    is_new: bool  # `train` was not given it


def catching_up(
    runs: list[Path], card: Card, site_of_path: Mapping[str, str], has_labels: bool
) -> list[list[str]]:
    """The options of each step. `runs` go from the trained one to the newest, which has `card`.

    Priors and wishes come from the newest model, since the labelling page sets them too.
    """
    first = load_card(runs[0])
    trained, settings = _settings(first), _settings(card)
    changed = {site: own for site, own in settings.items() if own != trained.get(site, [])}
    targets, founding = _targets_of(runs, site_of_path)
    new = [name for name in card.classes if name not in first.classes]

    # These labels go first, or else they would join the next target's site.
    founded = [options(labels=founding / LABELS, new_class=new)] if founding else []
    arriving = _naming([own for own in targets if own.is_new], {})
    has_more = has_labels and founding != runs[-1]
    labels = options(labels=runs[-1] / LABELS, new_class=new) if has_more else []
    if any(own.reading for own in targets):  # which would hold for the labels too
        steps = [*arriving, labels]
    else:  # given together, one site's labels also start the head of the next
        steps = [[*itertools.chain(*arriving), *labels]]

    if site := _only_site(card):
        if new:  # a class must be known before it can have a prior
            steps.append(changed.get(site, []))
        else:
            steps[-1] += changed.get(site, [])
    else:
        founded += [changed.get(load_card(founding).site, [])] if founding else []
        steps += _naming(_to_set(targets, changed, card.site), settings)
    return [words for words in (*founded, *steps) if words]


def _to_set(targets: list[_Target], changed: Collection[str], newest: str) -> list[_Target]:
    """One for each changed site. Naming a site makes it the newest, so that one comes last."""
    at_site = {own.site: own for own in reversed(targets)}
    sites = [site for site in changed if site in at_site]
    return [at_site[site] for site in newest_last([*sites, newest]) if sites and site in at_site]


def _targets_of(
    runs: list[Path], site_of_path: Mapping[str, str]
) -> tuple[list[_Target], Path | None]:
    """In the order of their arrival. Also the run, if any, whose labels alone made a site."""
    targets: dict[str, _Target] = {}
    founding = None
    for run in runs:
        recipe = read_recorded_settings(run / CONFIG)
        asked = recipe.adapt or recipe.data
        paths = [*map(str, asked.get("target", ()))]
        if recipe.adapt and not (paths or targets or founding):
            founding = run
        reading = options(**{key: asked.get(key) for key in ("root", *Columns().options)})
        for path in paths:
            site = site_of_path.get(path) or _only_site(load_card(run))
            targets.setdefault(path, _Target(path, reading, site, is_new=bool(recipe.adapt)))
    return [*targets.values()], founding


def _naming(targets: list[_Target], settings: Mapping[str, list[str]]) -> list[list[str]]:
    """A step for each stretch of targets that have the same options."""
    stretches = itertools.groupby(targets, lambda own: own.reading + settings.get(own.site, []))
    return [options(target=[own.path for own in stretch]) + words for words, stretch in stretches]


def _settings(card: Card) -> dict[str, list[str]]:
    return {
        own.site: options(
            max_error=own.review.max_error, recall=own.review.recall, priors=own.priors
        )
        for own in card.every_site
    }


def _only_site(card: Card) -> str:
    sites = {own.site for own in card.every_site} - {SOURCES}
    return sites.pop() if len(sites) == 1 else ""
