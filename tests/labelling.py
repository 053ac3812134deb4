"""A small run to label, and what its page has saved."""

import csv
import os

import pytest

import support
from afield._apps.label.app import labelling_app
from afield._apps.label.command import open_session
from afield._store.card import load_card
from support import picture, quick_train, write_domain, write_flat


def make_run(root):
    """With a misfiled source image, and one large photo. Also gives each target image's class."""
    source, truths = write_domain(root / "day", count=15), write_flat(root / "site", count=59)
    picture("rings", seed=99).save(source / "down/misfiled.png")
    picture("rings", "night", seed=99).resize((3000, 2000)).save(root / "site/large.jpg")
    with pytest.MonkeyPatch.context() as patch:
        support.skip_reports(patch)
        patch.setenv("AFIELD_CACHE", str(root / "cache"))
        run = quick_train(source, root / "run", target=root / "site", method="lda")
    truths = {os.path.basename(path): label for path, label in truths.items()}
    return run.path, truths | {"large.jpg": "rings"}


def app_of(run, token="secret"):
    return labelling_app(open_session(run), token, load_card(run).preprocessing)


def saved(run, name="labels.csv"):
    """Labels by file name, oldest first."""
    if not (run / name).exists():
        return {}
    with open(run / name, newline="") as file:
        return {os.path.basename(row["path"]): row["label"] for row in csv.DictReader(file)}
