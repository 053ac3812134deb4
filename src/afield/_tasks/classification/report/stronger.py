"""What to run where the backbone's features, and not the labels, hold a model back."""

from pathlib import Path

from afield._console import command
from afield._readers.lineage import lineage_of
from afield._readers.moved import load_dataset
from afield._report.wording import percent
from afield._settings import PHOTO_BACKBONE, TEXT_BACKBONE
from afield._store.card import load_card
from afield._store.metrics import FeatureLimit
from afield._store.run_folder import CONFIG, IMAGES, unused_name
from afield._tasks.classification.report.catching_up import catching_up

_WHERE = {"sources": "On the sources themselves", "labels": "With all those labels"}
_CATCH_UP = "Then bring it as far as this one. Labels will show which is better:"


def on_the_limit(limit: FeatureLimit) -> str:
    return (
        f"{_WHERE[limit.shown_by]}, cross-validation gets only {percent(limit.accuracy, 0)} right."
        " The backbone's features may not show what parts the classes, or some labels are wrong."
    )


def stronger_encoder(run: Path, has_labels: bool) -> list[tuple[str, str]]:
    """Advice and a command for each step. There are none without the sources."""
    if (card := load_card(run)).architecture.backbone.name != PHOTO_BACKBONE:
        return []
    dataset = load_dataset(run / IMAGES)
    runs, trained_on = lineage_of(run, dataset)
    if not trained_on.train:
        return []
    new = unused_name(run, "-stronger")
    both = f"{PHOTO_BACKBONE}+{TEXT_BACKBONE}"
    advice = (
        "A second backbone sees some differences that this one misses. It needs 1.5 GB of weights,"
        " and makes each image take four times as long:"
    )
    train = command("train", "--recipe", runs[-1] / CONFIG, "--backbone", both, "--out", new)
    steps, model = [(advice, train)], str(new)
    if len(runs) == 1:
        return steps
    later = catching_up(runs[::-1], card, dataset.site_of_path, has_labels)
    for number, words in enumerate(later, 1):
        out = f"{new}-adapted" if number == len(later) else f"{new}-step{number}"
        steps.append(
            (_CATCH_UP if number == 1 else "Then:", command("adapt", model, *words, "--out", out))
        )
        model = out
    return steps
