"""The rough class proportions that a user gives for a target."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import afield
from afield._cli.options import parse_shares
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


def test_priors_with_no_target_move_the_newest_site_alone(foggy, tmp_path):
    source, target, _ = foggy
    night = write_flat(tmp_path / "night", count=60)
    run = quick_train(source, tmp_path / "run", target=[tmp_path / "night", target], method="lda")
    later = afield.adapt(run, priors={"rings": "0.9"}, out=tmp_path / "later")
    before, after = (afield.load(own).predict([*night], site="night") for own in (run, later))
    assert [row.label for row in before] == [row.label for row in after]
    assert saved(later.path) == {"rings": 0.9}
    assert later.metrics["estimate"]["signals"]["share_overlap"] > 0.8


def test_the_first_images_to_teach_hold_every_class_of_a_skewed_target(foggy, tmp_path):
    source, target, truths = foggy
    run = quick_train(source, tmp_path / "run", target=target, method="lda", priors={"rings": 0.8})
    by_name = {Path(path).name: label for path, label in truths.items()}
    with (run.path / "to-teach.csv").open(newline="") as file:
        first = [by_name[Path(row["path"]).name] for row in csv.DictReader(file)][:3]
    assert sorted(first) == sorted(CLASSES)


def test_shares_are_read_as_people_type_them():
    typed = ["a=2%", "b=0,02", "c = .02", "d=1=2e-2"]
    assert parse_shares(typed, "--priors") == dict.fromkeys(["a", "b", "c", "d=1"], 0.02)
    for texts in (["0.02"], ["a=0.1,b=0.9"], ["a=few"], ["a=0.1", "a=0.2"]):
        with pytest.raises(afield.UserError, match=r"Repeat it|twice"):
            parse_shares(texts, "--priors")
    for given in ("a=0.1", [0.1], 0.1):
        with pytest.raises(afield.UserError, match="classes and their shares"):
            afield.adapt("run", priors=given, out="new")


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
