"""What a run with labels says."""

import html
import re
import shlex

import pytest

import afield
from places import fill_in, labelled, write_site


def next_commands(out):
    lines = out.partition("Next:")[2].splitlines()
    return [shlex.split(line)[1:] for line in lines if line.strip().startswith("afield ")]


@pytest.mark.report
def test_a_measurement_is_short_has_the_worst_class_and_shows_its_mistakes(field, tmp_path, cli):
    labels = fill_in(field.untaught / "to-label.csv", 60, tmp_path / "l.csv")
    result = cli("adapt", field.untaught, "--labels", labels, "--out", out := tmp_path / "new")
    metrics, page = afield.Run(out).metrics, html.unescape((out / "report.html").read_text("utf-8"))
    recalls = {name: own["recall"] for name, own in metrics["target"]["per_class"].items()}
    assert metrics["measured"]["worst"]["name"] == (worst := min(recalls, key=recalls.get))
    for text in (" ".join(result.out.split()), page):
        assert f"Its worst class is '{worst}'" in text
        assert "Doubt" not in text and "estimate made" not in text
    assert len(result.out.splitlines()) <= 13 and len(next_commands(result.out)) == 1
    assert metrics["measured"]["accuracy"] < 1 and "No mistake is known" not in page
    assert "taken for" in page and "What review would catch" in page


def test_with_every_image_labelled_the_next_step_works(field, tmp_path, cli):
    site = write_site(tmp_path / "site", "north", 24, first=500, hard=0.4)
    labels = labelled(tmp_path / "l.csv", site.iterdir())
    run = afield.train(recipe=field.first / "config.toml", target=site, out=tmp_path / "run")
    result = cli("adapt", run.path, "--labels", labels, "--out", tmp_path / "new")
    (words,) = next_commands(result.out)
    assert "Every image has a label" in result.out and not (tmp_path / "new/to-label.csv").exists()
    assert cli(*(field.north if word == "IMAGES" else word for word in words)).status == 0


def test_adapt_and_watch_give_one_distance(field, tmp_path, cli):
    said = cli("adapt", field.shipped, "--target", field.south, "--out", tmp_path / "new").err
    (batch,) = afield.watch(field.shipped, field.south)["batches"]
    distance = float(re.search(r"distance of (\d+\.\d+)", said)[1])
    assert distance == pytest.approx(batch["distance"], abs=0.01) and distance > 1


def test_watch_gives_no_figure_from_a_few_images(field, tmp_path, cli):
    few = write_site(tmp_path / "few", "home", 20, first=500)
    (batch,) = afield.watch(field.first, few)["batches"]
    assert batch["verdict"] == "unknown"
    assert f"{batch['estimate']['accuracy']:.0%}" not in cli("watch", field.first, few).out
