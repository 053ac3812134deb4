import json

import numpy as np
import pytest

import afield
from afield._evaluation.resampling import interval
from shades import write_table
from support import quick_train, write_domain, write_flat


@pytest.fixture(scope="module")
def runs(domains, tmp_path_factory):
    """A model that has two classes swapped, and the same after labels at night."""
    root = tmp_path_factory.mktemp("compared")
    swapped = {"across": "down", "down": "across", "rings": "rings"}
    rows = [(file, swapped[file.parent.name]) for file in domains.glob("day/*/*.png")]
    first = quick_train(write_table(root / "day.csv", rows), root / "first", method="lda")
    truths = write_flat(root / "site", count=60)
    labels = write_table(root / "labels.csv", [*truths.items()][:30])
    second = afield.adapt(first, target=root / "site", labels=labels, out=root / "second")
    return first.path, second.path, write_table(root / "all.csv", truths.items())


def test_a_gain_is_shown_on_the_images_that_neither_learnt_from(runs, domains, tmp_path, cli):
    first, second, table = runs
    file, page = afield.export(second, out=tmp_path / "second.onnx"), tmp_path / "page.html"
    on = ["--on", table, "--on", domains / "day"]
    found = json.loads(cli("compare", first, second, file, *on, "--json", "--out", page).out)
    assert (found["images"], found["left_out"]) == (30 + 3, 30 + 27)
    scores, (gain, of_the_file) = [own["accuracy"] for own in found["models"]], found["differences"]
    assert gain["accuracy"] == of_the_file["accuracy"] == pytest.approx(scores[1] - scores[0])
    assert 0 < gain["low"] < gain["accuracy"] < gain["high"]
    assert (gain["better"] - gain["worse"]) / 33 == pytest.approx(gain["accuracy"])
    by_class = sum(own["accuracy"] * own["images"] for own in gain["per_class"].values())
    assert by_class / 33 == pytest.approx(gain["accuracy"])
    assert {name: own["images"] for name, own in gain["per_site"].items()} == {"all": 30, "day": 3}
    assert page.read_text().count("<img") == 2 * len(gain["changed"])
    assert found["lacks_taught"] and "no random sample" in page.read_text()
    assert not afield.compare([first, second], on=domains / "day")["lacks_taught"]
    assert f"{first} is worse than {second}." in cli("compare", second, first, "--on", table).out

    # The file knows what it learnt from as well as its run does.
    assert afield.compare([file, file], on=[table, domains / "day"])["images"] == 33
    ours, theirs = (afield.load(own).evaluate(table) for own in (second, file))
    assert (theirs["images"], theirs["recall"]) == (30, ours["recall"])
    assert cli("evaluate", file, table).status == 0


def test_what_cannot_be_compared_gets_one_message(runs, tmp_path, cli):
    first, second, table = runs
    strangers = write_domain(tmp_path / "dusk", classes=("slant", "other"), count=2)
    alien = quick_train(strangers, tmp_path / "alien", method="lda").path
    for words, cause in [
        ([first, alien, "--on", table], "has none of the classes"),
        ([first, "--on", table], "two models or more"),
        ([first, second, "--on", strangers], "No image is left"),
        ([first, second, "--on", table, "--out", tmp_path / "page.txt"], "ending in .html"),
    ]:
        result = cli("compare", *words)
        assert (result.status, cause in result.err) == (2, True), result.err


@pytest.mark.parametrize(("groups", "size"), [(30, 1), (100, 1), (8, 10), (25, 4)])
@pytest.mark.parametrize(("won", "lost"), [(0.03, 0.0), (0.2, 0.1)])
def test_the_interval_covers(groups, size, won, lost):
    """A group's images mostly share their fate."""
    random, covered = np.random.default_rng(0), 0
    members, odds = np.repeat(np.arange(groups), size), [won, lost, 1 - won - lost]
    for _ in range(300):
        shared, own = (random.choice([1, -1, 0], n, p=odds) for n in (groups, len(members)))
        gaps = np.where(random.random(len(members)) < 0.8, shared[members], own)
        _, low, high = interval(lambda rows, gaps=gaps: gaps[rows].mean(), members, is_share=True)
        covered += low <= won - lost <= high
    assert covered >= 0.94 * 300
