"""The rough class proportions that a user gives for a target."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

import afield
from afield._heads.priors import checked, of_every_class
from support import CLASSES, SIDE, quick_train, write_domain, write_flat


@pytest.fixture(scope="module")
def foggy(tmp_path_factory):
    """A source, and a target that is nearly all rings and is far from it."""
    root = tmp_path_factory.mktemp("foggy")
    truths = write_flat(root / "fog", "day", classes=["rings"] * 8 + ["across", "down"], count=80)
    for path in truths:
        Image.blend(Image.open(path), Image.new("RGB", (SIDE, SIDE), "white"), 0.8).save(path)
    return write_domain(root / "day", count=20), root / "fog", truths


def accuracy(run, truths):
    return np.mean([row.label == truths[row.path] for row in afield.load(run).predict([*truths])])


def saved(run):
    return json.loads((run / "model.json").read_text())["priors"]


def test_priors_settle_a_skewed_target_and_are_saved_for_its_site(foggy, tmp_path, cli):
    source, target, truths = foggy
    plain = quick_train(source, tmp_path / "plain", target=target, method="lda")
    assert plain.metrics["verdict"] == "unknown"
    given = quick_train(source, tmp_path / "a", target=target, method="lda", priors={"Rings": 0.7})
    assert cli("adapt", plain.path, "--priors", "rings=0.7", "--out", tmp_path / "b").status == 0
    for run in (given.path, tmp_path / "b"):
        assert accuracy(run, truths) > max(accuracy(plain, truths), 0.85)
        assert saved(run) == {"rings": 0.7}
    (shipped := tmp_path / "shipped").mkdir()
    for name in ("model.json", "model.safetensors"):
        shutil.copy(given.path / name, shipped)
    again = afield.adapt(shipped, target=target, out=tmp_path / "c")
    assert saved(again.path) == {"rings": 0.7} and accuracy(again, truths) > 0.85


def test_priors_that_come_after_labels_lose_none(foggy, tmp_path):
    source, target, truths = foggy
    run = quick_train(source, tmp_path / "run", method="lda")
    rows = map(",".join, [*truths.items()][:20])
    (table := tmp_path / "l.csv").write_text("\n".join(["path,label", *rows]))
    taught = afield.adapt(run, target=target, labels=table, out=tmp_path / "a")
    later = afield.adapt(taught, priors={"rings": 0.7}, out=tmp_path / "b")
    assert later.metrics["sites"]["fog"]["labels"] == 20 and saved(later.path) == {"rings": 0.7}
    assert accuracy(later, truths) >= accuracy(taught, truths) - 0.03


def test_classes_that_are_not_named_share_the_rest_as_in_the_sources():
    shares = of_every_class({"down": 0.2}, CLASSES, np.array([30, 500, 10]))
    assert shares == pytest.approx([0.6, 0.2, 0.2])


@pytest.mark.parametrize(
    ("priors", "is_open", "message"),
    [
        ({"ring": 0.1}, False, "Did you mean 'rings'"),
        ({"rings": 2}, False, "from 0 to 1"),
        ({"rings": float("nan")}, False, "from 0 to 1"),
        ({"rings": 0.8, "down": 0.8}, False, "add up to 160%"),
        (dict.fromkeys(CLASSES, 0.1), False, "add up to 30%"),
        ({"rings": 0.5}, True, "unknown"),
    ],
)
def test_priors_that_cannot_hold_are_refused(priors, is_open, message):
    with pytest.raises(afield.UserError, match=message):
        checked(priors, CLASSES, is_open)


def test_priors_need_a_target(foggy, tmp_path):
    with pytest.raises(afield.UserError, match="--target"):
        quick_train(foggy[0], tmp_path / "run", method="lda", priors={"rings": 0.7})
