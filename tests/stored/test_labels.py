"""The labels and the lists that stored runs hold."""

import json
import shutil
from pathlib import Path

import pytest

import afield
from afield._apps.label.command import open_session
from places import rows_in, write_table

HERE = Path(__file__).parent


def stored(name, tmp_path):
    folder = shutil.copytree((HERE / name).parent, tmp_path / "stored")
    places = {"{here}": folder, "{images}": HERE / "1/images", "{backbone}": HERE / "1/backbone"}
    for file in (own for own in folder.glob("*/*") if own.suffix in (".toml", ".json", ".csv")):
        text = file.read_text("utf-8")
        for mark, place in places.items():
            text = text.replace(mark, place.as_posix())
        file.write_text(text, "utf-8")
    return folder / Path(name).name


def fill_in(table, count, out=None):
    paths = [*rows_in(table)]
    rows = [(path, Path(path).parent.name * (n < count)) for n, path in enumerate(paths)]
    return write_table(out or table, rows)


@pytest.mark.parametrize("name", ["1-report/run", "2-report/run", "3-run/lda"])
@pytest.mark.parametrize("is_a_copy", [False, True])
def test_an_old_list_is_still_a_random_draw(name, is_a_copy, tmp_path):
    run = stored(name, tmp_path)
    copy = tmp_path / "copy.csv" if is_a_copy else None
    fill_in(run / "to-label.csv", 12, copy)
    metrics = afield.adapt(run, labels=copy, out=tmp_path / "new").metrics
    assert metrics["adapted"]["labels"] == metrics["adapted"]["random_labels"] == 12


@pytest.mark.parametrize("name", ["2-report/run", "3-run/lda"])
def test_an_old_list_to_teach_teaches_and_is_no_random_draw(name, tmp_path):
    fill_in((run := stored(name, tmp_path)) / "to-teach.csv", 12)
    metrics = afield.adapt(run, out=tmp_path / "new").metrics
    assert (metrics["adapted"]["labels"], metrics["adapted"]["random_labels"]) == (12, 0)


def test_what_an_old_page_saved_counts(tmp_path):
    run = stored("3-run/lda", tmp_path)
    saved = [(path, Path(path).parent.name) for path in rows_in(run / "to-label.csv")][:11]
    write_table(run / "labels.csv", saved)
    queue = open_session(run).queues["target"]
    assert len(queue.labels) == queue.progress()["measured"][-1]["images"] == 11


def test_an_old_adapted_run_keeps_its_labels_and_guarantee_at_another_site(tmp_path):
    run = stored("2-adapted/run", tmp_path)
    new = afield.adapt(run, target=HERE / "4-sites/south", out=tmp_path / "new")
    assert rows_in(new.path / "labels.csv") == rows_in(run / "labels.csv")
    then, now = afield.Run(run).metrics["measured"], new.metrics["sites"]["target"]["measured"]
    assert then.items() <= now.items() and [*new.metrics["sites"]] == ["target", "south"]
    assert (new.metrics["guarantee"]["site"], new.metrics["guarantee"]["labels"]) == ("target", 15)
    found = afield.load(new).predict(HERE / "1/images/night", site="target")
    assert [row.label for row in found] == json.loads((run / "expected.json").read_text())["labels"]


@pytest.mark.parametrize("name", ["", "model.onnx"])
def test_a_model_with_two_sites_and_its_export_predict_as_then(name):
    folder = HERE / "4-sites"
    expected = json.loads((folder / "run/expected.json").read_text())
    model = afield.load(folder / "run" / name, device="cpu")
    found = model.predict([folder / "north", folder / "south"])
    assert model.sites == ["sources", "north", "south"]
    assert [row.label for row in found] == expected["labels"]
    assert [row.review for row in found] == expected["reviews"]
    assert [row.confidence for row in found] == pytest.approx(expected["confidences"], abs=2e-3)
    assert [row.label for row in model.predict(folder / "north", site="south")] != [
        row.label for row in found[:24]
    ]


def test_a_run_with_two_sites_reports_and_goes_on(tmp_path):
    run = stored("4-sites/run", tmp_path)
    assert "<h2>Sites</h2>" in afield.report(run).read_text("utf-8")
    new = afield.adapt(run, target=run.parent / "north", out=tmp_path / "new")
    north, south = (new.metrics["sites"][name] for name in ("north", "south"))
    assert (north["measured"]["images"], north["measured"]["skipped"]) == (19, 1)
    assert (south["labels"], south["measured"]) == (6, None)
    assert rows_in(new.path / "labels.csv") == rows_in(run / "labels.csv")
    assert afield.Run(run).metrics["guarantee"]["site"] == "north"
