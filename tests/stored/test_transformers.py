"""Stored runs of a ViT, whichever version of transformers wrote them and reads them."""

import json
import shutil
from pathlib import Path

import pytest
from safetensors.torch import load_file

import afield
from afield._config.config import resolve
from afield._config.methods import known_methods
from afield._encoders.weight_names import comparable

HERE = Path(__file__).parent
IMAGES = HERE / "1/images"
FINISHED = ["1-vit/lda-transformers-5.0", "1-vit/lda-transformers-5.27", "2/lda"]


def stored(name, tmp_path):
    folder = shutil.copytree((HERE / name).parent, tmp_path / "stored")
    for file in (
        *folder.glob("*/config.toml"),
        *folder.glob("*/images.json"),
        *folder.glob("*/*.csv"),
    ):
        text = file.read_text().replace("{here}", folder.as_posix())
        file.write_text(text.replace("{images}", IMAGES.as_posix()))
    return folder / Path(name).name


def assert_predicts_as_then(run, within=2e-3):
    found = afield.load(run, device="cpu").predict(IMAGES / "night")
    expected = json.loads((run / "expected.json").read_text())
    assert [row.label for row in found] == expected["labels"]
    assert [row.confidence for row in found] == pytest.approx(expected["confidences"], abs=within)


@pytest.mark.parametrize("name", FINISHED)
def test_a_stored_run_predicts_reports_and_repeats(name, tmp_path):
    assert_predicts_as_then(run := stored(name, tmp_path))
    assert f"{afield.Run(run).metrics['accuracy']:.1%}" in afield.report(run).read_text("utf-8")
    again = afield.train(recipe=run / "config.toml", out=tmp_path / "again")
    assert again.metrics["accuracy"] >= afield.Run(run).metrics["accuracy"] - 1 / 15


@pytest.mark.parametrize("name", ["1-vit/stopped-transformers-5.0", "2/stopped"])
def test_a_stopped_run_resumes_to_the_same_model(name, tmp_path, uncapped):
    assert_predicts_as_then(afield.resume(stored(name, tmp_path)).path)


def test_an_adapted_run_predicts_reports_watches_and_goes_on(tmp_path):
    assert_predicts_as_then(run := stored("2-adapted/run", tmp_path))
    assert "cross-validation" in afield.report(run).read_text("utf-8")
    assert afield.watch(run, [IMAGES / "night"])["batches"][0]["status"] == "same"
    again = afield.adapt(run, out=tmp_path / "again")
    assert again.metrics["measured"]["images"] == 15
    shutil.copy(run / "expected.json", again.path)
    assert_predicts_as_then(again.path, within=0.02)  # calibrated anew, on other folds


def test_a_format_1_run_of_a_head_lends_its_settings_to_another_method(tmp_path):
    recipe = stored(FINISHED[0], tmp_path) / "config.toml"
    config = resolve(str(recipe), {"train": {"method": "erm"}}, known_methods())
    assert (config.train.steps, config.model.freeze) == (1500, True)  # it recorded one step
    assert (config.train.sampler, config.optimizer.lr) == ("pooled", 2e-4)  # as recorded


def test_the_samples_do_differ_in_their_names():
    old, new, published = (set(load_file(HERE / n / "model.safetensors")) for n in FINISHED)
    assert old != new and old < published
    old, new = ({name.removeprefix("backbone.encoder.model.") for name in n} for n in (old, new))
    assert set(map(comparable, old)) == set(map(comparable, new)) and len(old) == len(new)
