"""What to run where the backbone's features, and not the labels, hold a model back."""

import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path

from afield._console import command
from afield._readers.lineage import lineage_of
from afield._readers.moved import load_dataset
from afield._report.wording import percent
from afield._settings import PHOTO_BACKBONE, TEXT_BACKBONE
from afield._store.card import load_card
from afield._store.metrics import FeatureLimit, read_recorded_settings
from afield._store.run_folder import CONFIG, IMAGES, LABELS, unused_name

_WHERE = {"sources": "On the sources themselves", "labels": "With all those labels"}


def on_the_limit(limit: FeatureLimit) -> str:
    return (
        f"{_WHERE[limit.shown_by]}, cross-validation gets only {percent(limit.accuracy, 0)} right."
        " The backbone's features may not show what parts the classes, or some labels are wrong."
    )


def stronger_encoder(run: Path, has_labels: bool) -> list[tuple[str, str]]:
    """Advice and a command for each step. There are none without the sources."""
    if (card := load_card(run)).architecture.backbone.name != PHOTO_BACKBONE:
        return []
    runs, dataset = lineage_of(run, load_dataset(run / IMAGES))
    if not dataset.train:
        return []
    new = unused_name(run, "-stronger")
    both = f"{PHOTO_BACKBONE}+{TEXT_BACKBONE}"
    advice = (
        "A second backbone sees some differences that this one misses. It needs 1.5 GB of weights,"
        " and makes each image take four times as long:"
    )
    train = command("train", "--recipe", runs[-1] / CONFIG, "--backbone", both, "--out", new)
    if len(runs) == 1:
        return [(advice, train)]
    first = load_card(runs[-1]).classes
    *earlier, words = [*_targets_with_priors(runs[-2::-1], first)] or [[]]
    words += ["--labels", str(run / LABELS)] * has_labels + _shares("--recall", card.review.recall)
    words += ["--max-error", f"{card.review.max_error:g}"] if card.review.max_error else []
    words += [word for name in card.classes if name not in first for word in ("--new-class", name)]
    steps, model = [(advice, train)], str(new)
    for number, own in enumerate(earlier, 1):
        again = command("adapt", model, *own, "--out", f"{new}-step{number}")
        steps.append(("Priors differ between sites, so adapt it to these first:", again))
        model = f"{new}-step{number}"
    if words:
        again = command("adapt", model, *words, "--out", f"{new}-adapted")
        steps.append(("Then bring it as far as this one. Labels will show which is better:", again))
    return steps


def _targets_with_priors(adapted: list[Path], classes: list[str]) -> Iterator[list[str]]:
    """The options of one `adapt` for each stretch of targets with the same priors, oldest first."""
    priors_of: dict[str | None, dict[str, float]] = {}  # None is the target that `train` had
    for run in adapted:
        asked = read_recorded_settings(run / CONFIG).adapt or {}
        given = {name: share for name, share in asked.get("priors", {}).items() if name in classes}
        newest = [next(reversed(priors_of), None)] * bool(given)
        for path in asked.get("target") or newest:
            kept = priors_of.pop(path, {})
            priors_of[path] = given or kept
    if None in priors_of:
        yield _shares("--priors", priors_of.pop(None))
    for priors, paths in itertools.groupby(priors_of, priors_of.__getitem__):
        targets = [word for path in paths for word in ("--target", str(path))]
        yield targets + _shares("--priors", priors)


def _shares(option: str, shares: Mapping[str, float]) -> list[str]:
    return [word for name, share in shares.items() for word in (option, f"{name}={share:g}")]
