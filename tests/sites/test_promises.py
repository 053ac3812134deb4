"""Only a random draw measures or guarantees, and the figures count what they rest on."""

import csv
import io
import json
import re

import numpy as np
import pytest
from PIL import Image

import afield
from afield._apps.label.command import open_session
from places import (
    fill_in,
    is_hard,
    keep,
    labelled,
    rows_in,
    shipped,
    truth_of,
    unseen,
    write_site,
    write_table,
)
from support import CLASSES, SIDE


def easy(folder, count):
    return [file for file in sorted(folder.iterdir()) if not is_hard(file)][:count]


def accuracy_on(run, folder):
    return np.mean([row.label == truth_of(row.path) for row in afield.load(run).predict(folder)])


@pytest.mark.parametrize("is_shipped", [True, False])
def test_labels_of_unknown_origin_promise_nothing(field, adapt, tmp_path, is_shipped):
    model = shipped(field.untaught, tmp_path / "sent") if is_shipped else field.untaught
    labels = labelled(tmp_path / "easy.csv", easy(field.rough, 60))
    metrics = adapt(model, labels=labels, max_error=0.1).metrics
    assert metrics["verdict"] != "measured" and "measured" not in metrics
    assert metrics["guarantee"] is None and metrics["adapted"]["labels"] == 60

    stated = adapt(model, labels=labels, max_error=0.1, random=True).metrics
    assert stated["measured"]["images"] == stated["guarantee"]["labels"] == 60
    assert "--random" in stated["adapted"]["command"]


def test_evaluate_makes_a_verdict_only_of_images_that_are_said_to_be_random(
    field, copy_of, adapt, tmp_path, cli
):
    run, labels = copy_of(field.untaught), labelled(tmp_path / "easy.csv", easy(field.rough, 60))
    assert "If these images are a random sample" in cli("evaluate", run, labels).out
    assert afield.Run(run).metrics == afield.Run(field.untaught).metrics
    new = adapt(run, labels=fill_in(run / "to-label.csv", 40, tmp_path / "random.csv"))
    measured = new.metrics["measured"]
    assert measured["images"] == new.metrics["adapted"]["labels"] == 40
    assert measured["low"] < accuracy_on(new, field.rough) < measured["high"]

    assert "As they are a random sample" in cli("evaluate", run, labels, "--random").out
    assert afield.Run(run).metrics["sites"]["rough"]["measured"]["images"] == 60
    assert adapt(run).metrics["adapted"]["labels"] == 0


def test_random_needs_labels(field, tmp_path, cli):
    result = cli("adapt", field.first, "--random", "--out", tmp_path / "new")
    assert result.status == 2 and "--labels" in result.err


def bursts(folder, scenes, frames):
    """Each scene has any class, which a head can only learn by heart."""
    random = np.random.default_rng(0)
    for scene in range(scenes):
        coarse = Image.fromarray(random.integers(256, size=(6, 6, 3), dtype=np.uint8))
        pixels = np.asarray(coarse.resize((SIDE, SIDE)), float)
        truth = str(random.choice(CLASSES))
        for frame in range(frames):
            noisy = (pixels + random.normal(0, 0.6, pixels.shape)).clip(0, 255).round()
            keep(Image.fromarray(noisy.astype(np.uint8)), folder / f"{scene}-{frame}.png", truth)
    return sorted(folder.iterdir())


def test_a_group_that_only_the_labels_name_is_held_out_whole(field, adapt, tmp_path, monkeypatch):
    monkeypatch.setattr("afield._tasks.sites.near_sets", lambda sketches: [])
    files = bursts(tmp_path / "s", 20, 5)
    rows = [(own, truth_of(own), own.name.split("-")[0]) for own in files]
    options = {"target": tmp_path / "s", "max_error": 0.2}
    by_heart = adapt(field.first, labels=labelled(tmp_path / "l.csv", files), **options)
    labels = write_table(tmp_path / "l.csv", rows, ("path", "label", "patient"))
    honest = adapt(field.first, labels=labels, group="patient", **options)
    assert by_heart.metrics["measured"]["accuracy"] > honest.metrics["measured"]["accuracy"] + 0.2
    for run in (honest, adapt(honest)):
        assert run.metrics["measured"]["low"] < 1 / 3 and run.metrics["guarantee"] is None


def test_near_copies_count_once(field, adapt, tmp_path):
    files = bursts(tmp_path / "site", 20, 5)
    run = adapt(shipped(field.first, tmp_path / "sent"), target=tmp_path / "site")
    assert run.metrics["verdict"] == "unknown" and len(rows_in(run.path / "to-label.csv")) == 20
    metrics = adapt(run, labels=labelled(tmp_path / "l.csv", files), max_error=0.2).metrics
    assert metrics["measured"]["low"] < 1 / 3 and metrics["guarantee"] is None


def test_skipping_the_hard_images_flatters_nothing(field, adapt, tmp_path):
    table = field.untaught / "to-label.csv"
    labels = fill_in(table, 100, tmp_path / "l.csv", skip=lambda _, path: is_hard(path))
    new = adapt(field.untaught, labels=labels, max_error=0.1)
    measured, (images, truths) = new.metrics["measured"], unseen("north", 300, hard=0.2)
    assert measured["accuracy"] > 0.95 and measured["skipped"] > 10
    assert measured["low"] < accuracy_on(new, field.rough) < 0.93
    found = afield.load(new).predict(images)
    wrong = [row.label != own for row, own in zip(found, truths, strict=True) if not row.review]
    assert new.metrics["guarantee"] is None or np.mean(wrong) <= 0.1


def test_each_skip_widens_the_interval_a_little(field, adapt, tmp_path):
    lows = []
    for every in (200, 16, 8, 4):
        skip = lambda place, _, every=every: place % every == every // 2  # noqa: E731
        labels = fill_in(field.first / "to-label.csv", 96, tmp_path / "l.csv", skip)
        measured = adapt(field.first, labels=labels).metrics["measured"]
        assert (measured["images"], measured["skipped"]) == (96 - 96 // every, 96 // every)
        lows.append(measured["low"])
    assert all(-0.2 < step < 0 for step in np.diff(lows))


@pytest.mark.parametrize("wish", [{"max_error": 0.05}, {"recall": {"rings": 0.87}}])
def test_a_wish_says_how_many_labels_it_still_takes(field, adapt, tmp_path, wish):
    def after(count):
        labels = fill_in(field.first / "to-label.csv", count, tmp_path / "l.csv")
        return adapt(field.first, labels=labels, **wish)

    early = after(30)
    review = early.metrics["review"]
    more = review["wishes"][0]["more"]
    assert early.metrics["guarantee"] is None and review["unsure"] < 0.5
    assert re.match(f"Not guaranteed yet.* about {more} more random labels", review["notes"][0])
    slack = 0 if "max_error" in wish else 15  # as the class's share of the next labels varies
    assert after(30 + more + slack).metrics["guarantee"]
    assert after(30 + more - slack - 1).metrics["guarantee"] is None


def test_the_share_for_review_is_that_of_new_images(field, adapt, tmp_path):
    labels = fill_in(field.untaught / "to-label.csv", 100, tmp_path / "l.csv")
    new = adapt(field.untaught, labels=labels, recall={"rings": 0.9})
    found = afield.load(new).predict(unseen("north", 400, hard=0.2)[0])
    share = np.mean([row.review == "unsure" for row in found])
    assert share > 0.03 and new.metrics["review"]["unsure"] == pytest.approx(share, abs=0.07)


def test_plain_predictions_have_the_review(field, tmp_path, cli):
    Image.new("RGB", (SIDE, SIDE), "magenta").save(plain := tmp_path / "plain.png")
    (row,) = csv.DictReader(io.StringIO(cli("predict", field.shipped, plain).out))
    assert [*row] == ["path", "label", "confidence", "error", "review"]
    assert row["review"] == "unfamiliar"


def test_magenta_is_unfamiliar_to_every_model(field, trained):
    for run in (trained, field.first, field.both):
        (found,) = afield.load(run).predict(Image.new("RGB", (SIDE, SIDE), "magenta"))
        assert found.review == "unfamiliar"


def test_labels_csv_is_scored_by_its_random_half_or_refused(field, copy_of, adapt, cli):
    run = copy_of(field.untaught)
    fill_in(run / "to-teach.csv", 20)
    taught = adapt(run).path
    result = cli("evaluate", taught, taught / "labels.csv")
    assert result.status == 2 and "cannot score" in result.err

    page = open_session(run).queues["target"].file
    page.write([])  # as any answer does, it gathers them in labels.csv
    result = cli("evaluate", run, run / "labels.csv")
    assert result.status == 2 and "too low" in result.err
    fill_in(run / "to-label.csv", 30)
    page.write([])
    result = cli("evaluate", run, run / "labels.csv", "--json")
    assert 30 <= json.loads(result.out)["images"] < len(rows_in(run / "labels.csv"))
    assert "left out" in result.err


def test_evaluate_says_whether_the_guarantee_held(field, tmp_path, cli):
    new = write_site(tmp_path / "new", "north", 45, first=500, by_class=True)
    assert "at most 20% error at north held" in cli("evaluate", field.shipped, new).out
    (new / "rings").rename(new / "spare"), (new / "down").rename(new / "rings")
    (new / "spare").rename(new / "down")
    assert "at north did not hold: " in cli("evaluate", field.shipped, new).out


def test_a_site_of_a_few_bursts_is_weighed_whole_and_is_familiar(field, adapt, tmp_path):
    bursts(tmp_path / "site", 6, 8)
    metrics = adapt(field.shipped, target=tmp_path / "site").metrics
    assert [*metrics["sites"]] == ["north", "site"] and metrics["verdict"] == "unknown"
    assert "fewer than" not in " ".join(metrics["head"]["notes"])
    assert metrics["review"]["unfamiliar"] < 0.2
