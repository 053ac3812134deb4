"""A model with several sites, through each command."""

import csv
import io
import json
import shutil
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from safetensors.numpy import load_file

import afield
from afield._apps.label.command import open_session
from afield._apps.serve.app import service
from afield._predict.sources import expand
from afield._store.card import load_card
from afield._store.labels import read_labels_file
from afield._store.run_folder import LABEL_STORE
from pictures import saved
from places import accuracy_at, fill_in, labelled, rows_in, shipped, unseen, write_site
from support import SIDE, quick_flags, quick_train

ALL = ["sources", "north", "south"]


@pytest.fixture(scope="module")
def sent(field, tmp_path_factory):
    """The two files of the model with both sites, and its default export."""
    folder = shipped(field.both, tmp_path_factory.mktemp("sent") / "model")
    return SimpleNamespace(model=folder, onnx=afield.export(folder, out=folder.parent / "m.onnx"))


@pytest.mark.parametrize("command", ["train", "adapt"])
def test_each_target_is_a_site_unless_it_is_like_another(command, field, tmp_path, cli):
    if command == "train":
        start = ["train", field.home, *quick_flags(method="lda")]
    else:
        assert cli("train", field.home, *quick_flags(method="lda"), "--out", tmp_path / "m")[0] == 0
        start = ["adapt", tmp_path / "m"]
    again = write_site(tmp_path / "north-again", "north", 60, first=500)
    targets = [word for own in (field.north, again, field.south) for word in ("--target", own)]
    out = tmp_path / "run"
    assert cli(*start, *targets, "--out", out).status == 0
    assert afield.load(out).sites == ALL and [*afield.Run(out).metrics["sites"]] == ALL[1:]

    fill_in(out / "to-label.csv", 80)
    taught = afield.adapt(out, out=tmp_path / "taught")
    assert [own["measured"]["images"] for own in taught.metrics["sites"].values()] == [40, 40]
    assert min(accuracy_at(taught, place) for place in ("home", "north", "south")) > 0.95


@pytest.mark.parametrize(("start", "at_south"), [("both", 70), ("two files", 70), ("taught", 30)])
def test_new_images_of_two_sites_in_one_table_each_teach_their_own(
    start, at_south, field, sent, adapt, tmp_path
):
    folders = [write_site(tmp_path / name, name, 30, first=700) for name in ("north", "south")]
    table = labelled(tmp_path / "both.csv", [file for own in folders for file in own.iterdir()])
    new_site = {"target": field.south} if start == "taught" else {}
    run = adapt(getattr(field, start, sent.model), labels=table, **new_site)
    labels = {site: own["labels"] for site, own in run.metrics["sites"].items()}
    assert labels == {"north": 90, "south": at_south}
    assert min(accuracy_at(run, place) for place in ("north", "south")) > 0.95


@pytest.mark.parametrize("from_north", [6, 50])
def test_a_folder_that_mixes_two_sites_costs_neither_its_head_or_guarantee(
    from_north, field, tmp_path, cli
):
    inbox = write_site(tmp_path / "inbox", "north", from_north, first=800)
    write_site(inbox, "south", 90, first=900)
    result = cli("adapt", field.both, "--target", inbox, "--out", tmp_path / "run")
    assert f"Some images of inbox ({from_north}) are like those of north" in result.out + result.err
    run = afield.Run(tmp_path / "run")
    assert afield.load(run).sites == ALL
    assert all(own["guarantee"] for own in run.metrics["sites"].values())
    assert min(accuracy_at(run, place) for place in ("home", "north", "south")) > 0.95


def test_priors_are_not_for_the_site_of_a_few_images_in_the_folder(field, adapt, tmp_path):
    inbox = write_site(tmp_path / "inbox", "north", 6, first=800)
    write_site(inbox, "south", 90, first=900)
    for start in (field.both, adapt(field.both, target=inbox).path):  # which has seen the folder
        run = adapt(start, target=inbox, priors={"rings": 0.5})
        assert [*read_labels_file(run.path / LABEL_STORE).priors] == ["south"]


def test_the_metrics_have_each_site_and_the_guarantee(field):
    metrics = afield.Run(field.both).metrics
    north, south = (metrics["sites"][name] for name in ALL[1:])
    assert (north["verdict"], north["labels"], south["labels"]) == ("measured", 60, 40)
    assert all(metrics[key] == south[key] for key in ("verdict", "estimate", "measured"))
    assert metrics["guarantee"] == {"site": "south", **south["guarantee"]}
    own = afield.Run(field.moved).metrics["guarantee"]  # whose newest site has none yet
    assert (own["site"], own["max_error"], own["labels"]) == ("north", 0.2, 60)
    assert 0 <= own["review"] < 0.3
    assert afield.Run(field.first).metrics["guarantee"] is None


def test_predict_evaluate_and_watch_take_a_site(field, sent, tmp_path, cli):
    new = write_site(tmp_path / "new", "north", 45, first=500, by_class=True)
    for site, is_right in ((None, True), ("north", True), ("south", False)):
        option = ["--site", site] if site else []
        for model in (sent.model, sent.onnx):
            rows = [*csv.DictReader(io.StringIO(cli("predict", model, new, *option).out))]
            hits = [f"/{row['label']}/" in row["path"].replace("\\", "/") for row in rows]
            assert len(hits) == 45 and (np.mean(hits) > 0.9) == is_right
        scores = json.loads(cli("evaluate", sent.model, new, "--json", *option).out)
        assert scores["accuracy"] == pytest.approx(np.mean(hits))
        assert cli("watch", sent.model, new, *option).status == (0 if is_right else 3)


@pytest.mark.parametrize("command", ["predict", "evaluate", "watch", "export", "label"])
def test_a_site_that_the_model_lacks_gets_the_nearest_name(command, field, copy_of, cli):
    rest = {"export": [], "label": ["--no-browser", "--port", 0]}.get(command, [field.home])
    result = cli(command, copy_of(field.both), *rest, "--site", "nort")
    assert result.status == 2 and "Did you mean 'north'" in result.err


def test_the_page_labels_an_earlier_site(field, copy_of):
    run = copy_of(field.both)
    for site, folder, count in ((None, field.south, 40), ("north", field.north, 60)):
        queue = open_session(run, name=site).queues["target"]
        assert len(queue.labels) == count
        assert {item.path for item in queue.images.values()} == set(map(str, folder.iterdir()))
    assert len(rows_in(run / "labels.csv")) == 100


def test_onnx_routes_and_marks_as_afield_does(sent):
    home, north, south = (unseen(place, 30, hard=0.3)[0] for place in ("home", "north", "south"))
    shares = np.linspace(0, 1, 30)[:, None, None, None]
    between = (shares * north + (1 - shares) * south).astype(np.uint8)
    images = np.concatenate([home, north, south, between, np.zeros((1, SIDE, SIDE, 3), np.uint8)])
    model, session = afield.load(sent.model), onnxruntime.InferenceSession(sent.onnx)
    label, confidence, _, review = session.run(None, {"images": images})
    found = model.predict(images)
    assert [row.label for row in found] == [model.classes[n] for n in label]
    assert [row.confidence for row in found] == pytest.approx(confidence, abs=1e-3)
    assert [row.review for row in found] == [(None, "unsure", "unfamiliar")[n] for n in review]
    assert {*review} == {0, 1, 2} and afield.load(sent.onnx).sites == ALL
    alone = [model.predict(Image.fromarray(own))[0].label for own in images[::10]]
    assert alone == [row.label for row in found[::10]]


def test_an_export_for_one_site_gives_every_image_its_head(sent, tmp_path, cli):
    file, images = tmp_path / "south.onnx", unseen("north")[0]
    assert cli("export", sent.model, "--site", "south", "--out", file).status == 0
    wanted = [row.label for row in afield.load(sent.model).predict(images, site="south")]
    assert [row.label for row in afield.load(file).predict(images)] == wanted
    assert afield.load(file).sites == ["south"]


@pytest.mark.parametrize("kind", ["model", "onnx"])
def test_serve_takes_a_site(kind, sent):
    from fastapi.testclient import TestClient

    model, (image, *_), (truth, *_) = afield.load(getattr(sent, kind)), *unseen("north", 1)
    client = TestClient(service(model, None, on_loopback=False))
    own, named, other, lacking = (
        client.post("/predict", content=saved(image), params={"site": site} if site else {})
        for site in (None, "north", "sources", "nort")
    )
    assert own.json()["label"] == named.json()["label"] == truth != other.json()["label"]
    assert lacking.status_code == 400 and "Did you mean 'north'" in lacking.json()["detail"]


def test_the_two_files_hold_no_images_features(field, adapt, tmp_path):
    """Not even of a class that has one label, or of a site that has one image."""
    lone = write_site(tmp_path / "lone", "south", 1, first=500)
    (rare := tmp_path / "labels/slant").mkdir(parents=True)
    shutil.copy(min(field.north.iterdir()), rare)
    run = adapt(adapt(field.both, target=field.north, labels=rare.parent), target=lone)
    predictor = afield.load(run)._predictor
    images = expand([field.home, field.north, field.south, lone], None)
    features = np.stack([row for _, row in predictor.each(images, lambda own: own["features"])])
    rows = predictor.model.neck.rows(features)
    width, checked = rows.shape[1], 0
    for name, tensor in load_file(run.path / "model.safetensors").items():
        for own in (tensor, tensor.T) if not name.startswith("backbone.") else ():
            if own.shape[-1:] == (width,):
                gaps = np.abs(own.reshape(-1, 1, width) - rows).max(2)
                assert not gaps.size or gaps.min() > 1e-3, name
                checked += 1
    assert checked > 30 and ".png" not in (run.path / "model.json").read_text()


@pytest.mark.parametrize(("from_north", "from_south"), [(60, 25), (25, 60), (40, 40)])
def test_train_and_adapt_take_the_same_site_for_a_mixed_folders_own(
    from_north, from_south, field, adapt, tmp_path
):
    inbox = write_site(tmp_path / "inbox", "north", from_north, first=800)
    write_site(inbox, "south", from_south, first=900)
    targets = [field.north, field.south, inbox]
    trained = quick_train(field.home, tmp_path / "run", target=targets, method="lda")
    wanted = "south" if from_south > from_north else "north"
    for run in (trained, adapt(field.moved, target=inbox)):
        assert load_card(run.path).site == wanted
