"""What to run where the backbone's features, and not the labels, hold a model back."""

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
    asked = (read_recorded_settings(own / CONFIG).adapt or {} for own in reversed(runs[:-1]))
    targets = dict.fromkeys(str(path) for own in asked for path in own.get("target", ()))
    words = [word for path in targets for word in ("--target", path)]
    words += ["--labels", str(run / LABELS)] * has_labels
    shares = {"--recall": card.review.recall, "--priors": card.priors if len(targets) < 2 else {}}
    for option, own in shares.items():
        words += [word for name, share in own.items() for word in (option, f"{name}={share:g}")]
    words += ["--max-error", f"{card.review.max_error:g}"] if card.review.max_error else []
    first = load_card(runs[-1]).classes
    words += [word for name in card.classes if name not in first for word in ("--new-class", name)]
    if not words:
        return [(advice, train)]
    again = command("adapt", new, *words, "--out", f"{new}-adapted")
    return [
        (advice, train),
        ("Then bring it as far as this one. Labels will show which is better:", again),
    ]
