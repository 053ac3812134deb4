"""A label counts for its own site, and for a random sample only as that was drawn."""

import pytest

import afield
from places import (
    accuracy_at,
    fill_in,
    is_hard,
    labelled,
    shipped,
    truth_of,
    write_site,
    write_table,
)


def sites_of(run):
    return afield.Run(run).metrics["sites"]


@pytest.mark.parametrize("is_shipped", [False, True])
def test_new_labels_of_an_earlier_site_go_to_it(field, adapt, tmp_path, is_shipped):
    more = write_site(tmp_path / "more", "north", 30, first=500, by_class=True)
    if is_shipped:
        run = adapt(shipped(field.both, tmp_path / "sent"), target=field.south, labels=more)
    else:
        run = adapt(field.both, labels=more)
    assert [sites_of(run.path)[name]["labels"] for name in ("north", "south")] == [90, 40]
    assert min(accuracy_at(run, place) for place in ("north", "south")) > 0.95


def test_a_random_sample_measures_the_site_that_it_is_from(field, copy_of, tmp_path, cli):
    run = copy_of(field.moved)
    more = write_site(tmp_path / "more", "north", 30, first=500, by_class=True)
    assert cli("evaluate", run, more, "--random").status == 0
    assert sites_of(run)["south"] == sites_of(field.moved)["south"]
    assert sites_of(run)["north"]["measured"]["images"] == 90


@pytest.mark.parametrize("head", ["north", "sources"])
def test_another_sites_head_gives_no_verdict(field, copy_of, cli, head):
    run = copy_of(field.both)
    result = cli("evaluate", run, fill_in(run / "to-label.csv", 40), "--site", head)
    assert result.status == 0 and sites_of(run) == sites_of(field.both)


def test_labels_picked_from_a_test_set_guarantee_nothing(field, copy_of, adapt, tmp_path, cli):
    run, files = copy_of(field.untaught), sorted(field.rough.iterdir())[:90]
    assert cli("evaluate", run, labelled(tmp_path / "test.csv", files), "--random").status == 0
    easy = labelled(tmp_path / "easy.csv", [file for file in files if not is_hard(file)])
    metrics = adapt(run, labels=easy, max_error=0.1).metrics
    assert metrics["guarantee"] is None and metrics["measured"]["images"] == 90


def test_a_stated_sample_keeps_the_images_that_are_also_met_otherwise(field, adapt, tmp_path):
    files = sorted(field.rough.iterdir())[:60]
    hard = labelled(tmp_path / "hard.csv", filter(is_hard, files))
    rows = [(file, "" if is_hard(file) else truth_of(file)) for file in files]
    sample = write_table(tmp_path / "sample.csv", rows)
    with_skips = adapt(field.untaught, labels=sample, random=True)
    count = sum(with_skips.metrics["measured"][key] for key in ("images", "skipped"))
    assert adapt(with_skips, labels=hard).metrics["measured"]["images"] == count > 55

    to_teach = fill_in(field.untaught / "to-teach.csv", 40, tmp_path / "teach.csv")
    taught = adapt(field.untaught, labels=to_teach)
    whole = adapt(taught, labels=labelled(tmp_path / "whole.csv", files), random=True)
    assert whole.metrics["measured"]["images"] == 60


def test_a_labelled_part_of_the_target_is_no_sample_of_it(field, adapt, tmp_path):
    files = [file for file in sorted(field.rough.iterdir()) if not is_hard(file)][:60]
    easy = labelled(tmp_path / "easy.csv", files)
    run = adapt(field.untaught, target=easy, labels=easy, max_error=0.1)
    for own in (run, adapt(run), adapt(run, target=easy)):
        assert own.metrics["guarantee"] is None and own.metrics["verdict"] != "measured"


def test_a_guarantee_does_not_end_in_silence(field, adapt, tmp_path):
    more = write_site(tmp_path / "more", "north", 6, first=500, by_class=True)
    metrics = adapt(field.shipped, labels=more).metrics
    assert metrics["guarantee"] is None
    assert "The guarantee that north had ends" in " ".join(metrics["head"]["notes"])


def test_an_unproven_error_marks_no_fewer_than_usual(field, adapt, tmp_path):
    files = [file for file in sorted(field.rough.iterdir()) if not is_hard(file)][:60]
    easy = labelled(tmp_path / "easy.csv", files)
    usual, strict = (adapt(field.untaught, labels=easy, max_error=own) for own in (None, 0.4))
    assert strict.metrics["review"]["unsure"] >= usual.metrics["review"]["unsure"] > 0
