import itertools
import json
import shutil
import tomllib
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import torch
from huggingface_hub.errors import HTTPError, OfflineModeIsEnabled
from PIL import Image

import afield
from afield._dataset import survey
from afield._encoders import extractor
from afield._encoders.downloads import is_here
from afield._pipeline.auto import candidates, trials
from afield._settings import AutoConfig
from afield._torch_engine import engine
from support import CLASSES, modules_after, weights, write_domain, write_domains

REAL_BACKBONE = candidates.PHOTO_BACKBONE
MEASURED_RATE = engine.TorchEngine.operations_a_second  # which a fixture replaces


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    import transformers

    torch.manual_seed(0)
    config = transformers.ResNetConfig(
        embedding_size=16, hidden_sizes=[16, 32], depths=[1, 1], layer_type="basic"
    )
    folder = tmp_path_factory.mktemp("backbone")
    transformers.AutoModel.from_config(config).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text('{"size": 32}')
    return str(folder)


@pytest.fixture(autouse=True)
def _small_default_backbone(backbone, monkeypatch):
    monkeypatch.setattr(candidates, "PHOTO_BACKBONE", backbone)
    monkeypatch.setattr(candidates, "TEXT_BACKBONE", "/absent")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_domains(tmp_path_factory.mktemp("photos"), side=64)


@pytest.fixture
def scripted(monkeypatch):
    """Gives each trial the next of these scores. Returns the configs that were tried."""

    def script(*scores):
        tried, left = [], iter(scores)

        def hits(self, config, pool):
            tried.append(config)
            return [np.arange(1000) < 1000 * next(left)]

        monkeypatch.setattr(trials.Trials, "hits", hits)
        return tried

    return script


def as_strokes(folder):
    for file in folder.glob("*/*"):
        Image.open(file).convert("L").point(lambda grey: 255 * (grey > 200)).save(file)
    return folder


def planned(run):
    return tomllib.loads((run.path / "config.toml").read_text())


def test_the_plan_is_recorded_repeats_and_ignores_target_labels(photos, backbone, tmp_path):
    run = afield.train(photos, target=photos / "night", out=tmp_path / "a", steps=3)
    config = planned(run)
    assert config["train"]["method"] != "auto"
    assert config["model"]["backbone"] == backbone
    assert "each source held out in turn" in " ".join(config["auto"]["reasons"])
    assert run.metrics["target"]["accuracy"] > 0.8
    assert weights(afield.train(recipe=run.path / "config.toml", out=tmp_path / "b")) == weights(
        run
    )

    (flat := tmp_path / "flat").mkdir()
    for image in photos.glob("night/*/*.png"):
        shutil.copy(image, flat)
    blind = afield.train(
        [photos / "day", photos / "dusk"], target=flat, out=tmp_path / "c", steps=3
    )
    assert weights(blind) == weights(run)
    assert blind.metrics["estimate"] == run.metrics["estimate"]


@pytest.mark.parametrize(
    ("scores", "method", "frozen"),
    [
        ((0.995,), "lda", True),
        ((0.8, 0.805, 0.7, 0.7, 0.7), "lda", True),
        ((0.8, 0.9, 0.905, 0.7, 0.7), "probe", True),
        ((0.8, 0.7, 0.85, 0.9, 0.7), "mixstyle", False),
        ((0.8, 0.7, 0.7, 0.7, 0.9), "erm", False),
    ],
)
def test_a_costlier_plan_needs_a_clear_gain(photos, tmp_path, scripted, scores, method, frozen):
    tried = scripted(*scores)
    config = planned(afield.train(photos, out=tmp_path / "run", steps=3, budget="1h"))
    assert (config["train"]["method"], config["model"]["freeze"]) == (method, frozen)
    assert len(tried) == len(scores)
    assert config["augment"]["flip"] == (method != "erm")  # the last rival mirrors nothing
    assert (config["train"]["average"] == "ema") != frozen


@pytest.mark.parametrize(
    ("adapts", "rival", "method"), [(False, 0.85, "lda"), (False, 0.88, "probe"), (True, 1, "lda")]
)
def test_an_in_domain_gain_seldom_displaces_the_discriminant(
    tmp_path, scripted, adapts, rival, method
):
    source = write_domain(tmp_path / "day", count=80, side=64)
    target = write_domain(tmp_path / "night", side=64) if adapts else None
    scripted(0.8, rival)
    run = afield.train(source, target=target, out=tmp_path / "run", steps=3, freeze=True)
    assert run.metrics["method"] == method


def test_without_a_budget_nothing_is_timed_or_fine_tuned(photos, tmp_path, scripted, monkeypatch):
    monkeypatch.setattr(engine.TorchEngine, "operations_a_second", lambda _: pytest.fail("timed"))
    tried = scripted(0.5, 0.5)
    reasons = planned(afield.train(photos, out=tmp_path / "run"))["auto"]["reasons"]
    assert [config.train.method for config in tried] == ["lda", "probe"]
    assert any("fine-tuning" in reason and "needs a --budget" in reason for reason in reasons)


def test_what_does_not_fit_the_budget_is_not_tried(photos, tmp_path, scripted):
    tried = scripted(0.5)
    reasons = planned(afield.train(photos, out=tmp_path / "run", budget="1s"))["auto"]["reasons"]
    assert tried == []
    assert any("Not tried" in reason and "--budget" in reason for reason in reasons)


@pytest.mark.parametrize(
    ("options", "table", "expected"),
    [
        ({"image_size": 24}, "model", {"image_size": [24, 24], "freeze": True}),
        ({"freeze": False}, "model", {"freeze": False}),
        ({"lr": 0.005}, "optimizer", {"lr": 0.005, "head_first": 0.2}),
        ({"backbone": "digits"}, "model", {"backbone": "digits", "freeze": False}),
        ({"pretrained": False, "backbone": "test_resnet"}, "model", {"freeze": False}),
        ({"batch_size": 6}, "train", {"batch_size": 6, "steps": 2}),
    ],
)
def test_the_users_options_win(photos, tmp_path, scripted, options, table, expected):
    scripted(1)
    config = planned(afield.train(photos, out=tmp_path / "run", steps=2, **options))
    assert {key: config[table][key] for key in expected} == expected


def test_an_open_set_target_gets_the_training_free_head(photos, tmp_path, cli):
    target = write_domain(tmp_path / "day", [*CLASSES, "slant"], count=20, side=64)
    run = afield.train(photos / "day", target=target, open_set=True, out=tmp_path / "run")
    assert run.metrics["method"] == "prototypes"
    assert run.metrics["hos"] > 0.8
    assert "no source has their class: slant (20)" in cli("evaluate", run.path, target).err


@pytest.mark.parametrize(
    ("are_strokes", "scores", "method"),
    [
        (False, [0.97], "lda"),
        (False, [0.8, 0.84, 0.84], "lda"),
        (False, [0.6, 0.97], "dann"),
        (True, [0.97], "dann"),
    ],
)
def test_tiny_images_get_a_small_network_if_they_are_strokes_or_it_is_clearly_better(
    tmp_path, scripted, are_strokes, scores, method
):
    data = write_domains(tmp_path / "data", count=70, side=32)
    if are_strokes:
        as_strokes(data / "day")
    scripted(*scores)
    run = afield.train(data / "day", target=data / "night", out=tmp_path / "a", steps=2)
    assert planned(run)["train"]["method"] == method
    assert (planned(run)["model"]["backbone"] == "digits") == (method == "dann")


def test_tiny_images_need_no_download(domains, tmp_path, monkeypatch, no_downloads):
    monkeypatch.setattr(candidates, "PHOTO_BACKBONE", "facebook/dinov2-small")
    config = planned(afield.train(domains / "day", out=tmp_path / "run", steps=2))
    assert config["model"]["backbone"] == "digits"
    assert any(reason.startswith("Not tried") for reason in config["auto"]["reasons"])


def test_tiny_images_keep_their_colours_where_those_are_the_classes(tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    for label, colour in {"red": (200, 55, 55), "cyan": (55, 200, 200)}.items():
        (tmp_path / "data" / label).mkdir(parents=True)
        for n in range(150):
            pixels = (colour + random.integers(-20, 20, (8, 8, 3))).astype(np.uint8)
            Image.fromarray(pixels).save(tmp_path / "data" / label / f"{n}.png")
    run = afield.train(
        tmp_path / "data", out=tmp_path / "run", steps=20, image_size=8, freeze=False
    )
    assert planned(run)["augment"]["invert"] == 0
    assert run.metrics["accuracy"] == 1


def test_with_no_download_it_names_the_options(photos, tmp_path, monkeypatch, no_downloads, cli):
    monkeypatch.setattr(candidates, "PHOTO_BACKBONE", "facebook/dinov2-small")
    result = cli("train", photos, "--out", tmp_path / "run")
    assert result.status == 2
    assert "--no-pretrained" in result.err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("text", "seconds"), [("90s", 90), ("10m", 600), ("1h30m", 5400), ("1.5 Hours", 5400)]
)
def test_budgets(text, seconds):
    assert AutoConfig(budget=text).seconds == seconds


def test_the_measured_rate_follows_the_clock(monkeypatch):
    def rate(seconds):
        clock = SimpleNamespace(perf_counter=itertools.count(step=seconds).__next__)
        monkeypatch.setattr(engine, "time", clock)
        return MEASURED_RATE(engine.TorchEngine("cpu", "fp32"))

    assert rate(1) == pytest.approx(3 * rate(3)) and rate(1) > 1e8


def test_a_default_run_loads_its_backbone_once_and_hashes_each_image_once(
    photos, tmp_path, monkeypatch
):
    loaded, hashed = [], []
    load, digest = engine.load_backbone, survey.digest_of
    monkeypatch.setattr(engine, "load_backbone", lambda m: loaded.append(m) or load(m))
    for module in (survey, extractor):
        monkeypatch.setattr(module, "digest_of", lambda path: hashed.append(path) or digest(path))
    run = afield.train(photos, target=photos / "night", out=tmp_path / "run")
    assert "held out in turn" in " ".join(planned(run)["auto"]["reasons"])
    assert len(loaded) == 1
    assert sorted(hashed) == sorted(map(str, photos.rglob("*.png")))


@pytest.mark.parametrize(
    ("target", "sentence"),
    [
        (None, "not adapted to a target, because the run has none"),
        ("night/rings/002.png", "not adapted to a target, because fewer than 10 images"),
        ("night", "its offset was taken out"),
    ],
)
@pytest.mark.report
def test_it_says_what_it_did_about_the_target(photos, tmp_path, cli, target, sentence):
    options = ["--target", photos / target] if target else []
    result = cli("train", photos / "day", *options, "--out", tmp_path / "run")
    assert sentence in result.err
    assert sentence in (tmp_path / "run/report.html").read_text("utf-8")


def test_the_default_plan_survives_a_new_domain_on_the_real_backbone(tmp_path, monkeypatch):
    monkeypatch.setattr(candidates, "PHOTO_BACKBONE", REAL_BACKBONE)
    if not is_here(REAL_BACKBONE):
        try:  # whatever goes wrong after this one answer is a failure
            huggingface_hub.get_hf_file_metadata(
                huggingface_hub.hf_hub_url(REAL_BACKBONE, "config.json"), timeout=600
            )
        except (OfflineModeIsEnabled, HTTPError) as error:
            pytest.skip(f"the Hub cannot be reached: {error}")
    source, target = (write_domain(tmp_path / n, count=5, side=64) for n in ("day", "night"))
    run, later = afield.Run(tmp_path / "run"), tmp_path / "later"
    for words in (
        ("train", source, "--target", target, "--out", run.path, "--set=lda.views=16"),
        ("adapt", run.path, "--out", later),
        ("predict", later, source),
        ("watch", later, target),
    ):
        assert not {"torch", "transformers"} & modules_after(*words)
    assert (run.metrics["method"], planned(run)["model"]["image_size"]) == ("lda", [224, 224])
    assert run.metrics["target"]["accuracy"] > 0.9
    assert afield.load(run).evaluate(target)["recall"] == run.metrics["target"]["recall"]


def test_a_class_whose_only_image_is_unreadable_does_not_upset_the_trials(photos, tmp_path):
    data = shutil.copytree(photos, tmp_path / "photos")
    (data / "day/zigzag").mkdir()
    (data / "day/zigzag/cut.png").write_bytes((data / "day/rings/002.png").read_bytes()[:200])
    run = afield.train(data, target=data / "night", out=tmp_path / "run")
    assert "It scores" in " ".join(planned(run)["auto"]["reasons"])
    assert afield.load(run).classes == list(CLASSES)


def test_a_plan_repeated_with_a_head_leaves_its_training_behind(tmp_path, scripted):
    scripted(0.97)
    strokes = as_strokes(write_domain(tmp_path / "day", side=32))
    first = afield.train(strokes, out=tmp_path / "a", budget="1s", batch_size=4)
    again = planned(
        afield.train(recipe=first.path / "config.toml", method="lda", out=tmp_path / "b")
    )
    assert planned(first)["train"]["steps"] > 0 == again["train"]["steps"]
    assert again["model"]["freeze"] and again["train"]["batch_size"] == 4


def test_a_tight_budget_never_makes_images_larger(photos, tmp_path):
    run = afield.train(photos, out=tmp_path / "run", budget="0.001s")
    assert json.loads((run.path / "model.json").read_text())["preprocessing"]["size"] == [32, 32]


def test_a_source_of_a_few_images_is_not_held_out(photos, tmp_path, monkeypatch):
    folds = []

    def hits(self, *_):
        folds.extend(self.folds)
        return [np.ones(9, bool)]

    monkeypatch.setattr(trials.Trials, "hits", hits)
    few = write_domain(tmp_path / "few", count=1, side=64)
    afield.train([photos / "day", photos / "dusk", few], out=tmp_path / "run")
    assert sorted(fold.test[0].domain for fold in folds) == ["day", "dusk"]
