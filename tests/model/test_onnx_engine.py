"""The default backbones through onnxruntime, on tiny ones of the same two kinds."""

import json
import os
import shutil

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file, save_file

import afield
from afield._arrays import product
from afield._encoders.onnx_runtime import open_session
from afield._linear import Linear
from afield._onnx_engine import calibration, heat
from afield._onnx_engine.encoder import OnnxEncoder
from afield._onnx_engine.int8 import channels_for, rounded
from afield._pipeline.engines import open_engine
from afield._settings import ModelConfig
from afield._store.card import load_card
from support import CLASSES, hugging_face, image_text_model, picture, write_domain

KINDS = ["dinov2", "siglip"]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """With no gain of 1 and no bias of 0, which would hide one that is left out."""
    root = tmp_path_factory.mktemp("backbones")
    found = hugging_face("dinov2", root / "dinov2"), image_text_model(root / "siglip")
    for folder in found:
        random, state = torch.Generator().manual_seed(0), load_file(folder / "model.safetensors")
        state = {k: v + 0.15 * torch.randn(v.shape, generator=random) for k, v in state.items()}
        save_file(state, folder / "model.safetensors", {"format": "pt"})
        stated = {"image_mean": [0.3, 0.4, 0.5], "image_std": [0.2, 0.3, 0.4]}
        stated["size"] = {"height": 32, "width": 32}
        (folder / "preprocessor_config.json").write_text(json.dumps(stated))
    return dict(zip(KINDS, map(str, found), strict=True)) | {"both": "+".join(map(str, found))}


@pytest.fixture(autouse=True)
def _as_the_defaults(folders, monkeypatch):
    monkeypatch.setattr("afield._onnx_engine.engine._NAMES", [folders[kind] for kind in KINDS])
    monkeypatch.setattr(calibration, "_PICTURES", 3)


def encoder_of(name, precision, size=None, engine="onnxruntime"):
    opened = open_engine("cpu", precision)
    opened = opened.for_training() if engine == "torch" else opened
    encoder = opened.pretrained(ModelConfig(backbone=name, image_size=size), 0)
    assert encoder.engine.name == engine
    return encoder


def images(size=(32, 32), count=6):
    own = (picture(CLASSES[n % 3], ("day", "night")[n % 2], n, 48) for n in range(count))
    return np.stack([np.asarray(image.resize(size[::-1])) for image in own])


def train(domains, out, backbone, **options):
    options = {"method": "lda", "device": "cpu", "settings": {"lda.views": 0}} | options
    return afield.train(domains / "day", backbone=backbone, out=out, **options)


def probabilities(model, folder):
    return np.array([[*own.probabilities.values()] for own in model.predict(folder)])


@pytest.mark.parametrize("size", [None, (16, 16), (27, 50)])
@pytest.mark.parametrize("kind", [*KINDS, "both"])
def test_floats_give_what_transformers_does_and_int8_nearly(folders, kind, size):
    theirs = encoder_of(folders[kind], "fp32", size, "torch")
    ours, narrow = (encoder_of(folders[kind], own, size) for own in ("fp32", "int8"))
    expected = theirs.encode(pixels := images(theirs.preprocessing.size))
    assert (ours.preprocessing, ours.width) == (theirs.preprocessing, theirs.width)
    assert ours.tensors().keys() == theirs.tensors().keys()
    np.testing.assert_allclose(ours.encode(pixels), expected, atol=2e-5)
    error = np.linalg.norm(narrow.encode(pixels) - expected)
    assert 1e-4 < error < 0.2 * np.linalg.norm(expected - expected.mean(0))


def test_texts_give_what_transformers_does(folders):
    texts = ["A photo of Rings", "lines " * 200]
    theirs = encoder_of(folders["siglip"], "fp32", engine="torch").text_directions(texts)
    ours = encoder_of(folders["siglip"], "int8").text_directions(texts)
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


@pytest.mark.parametrize("kind", KINDS)
def test_an_image_gets_the_same_features_in_any_company_and_on_any_threads(
    folders, kind, monkeypatch
):
    encoder, pixels = encoder_of(folders[kind], "int8"), images()
    alone = np.vstack([encoder.encode(own[None]) for own in pixels])
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    for part in (slice(None), slice(2), slice(None, None, -1), slice(0)):
        assert np.array_equal(encoder.encode(pixels[part]), alone[part])


@given(st.integers(0, 10**6), st.integers(1, 40), st.booleans())
def test_no_pair_of_weights_can_overflow_and_the_mean_input_is_exact(seed, width, is_centred):
    random = np.random.default_rng(seed)
    layer = Linear(random.standard_cauchy((width, 5)) + random.normal() * 9, random.normal(size=5))
    mean, scale = channels = channels_for(layer, *random.exponential(size=(2, width)))
    weight, steps, bias = rounded(layer, channels, is_centred)
    pairs = np.pad(weight.astype(int), ((0, width % 2), (0, 0))).reshape(-1, 2, 5)
    assert 255 * max(pairs.clip(min=0).sum(1).max(), -pairs.clip(max=0).sum(1).min()) < 2**15
    found = (0 if is_centred else 1) * mean / scale @ weight * steps + bias
    np.testing.assert_allclose(found, layer.logits(mean), rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("kind", ["dinov2", "both"])
def test_a_model_computes_as_it_was_fitted_from_its_two_files_and_in_onnx(
    folders, kind, domains, tmp_path, monkeypatch, capsys
):
    night = domains / "night"
    run = train(domains, tmp_path / "run", folders[kind], target=night)
    expected = probabilities(afield.load(run), night)
    assert load_card(run.path).precision == "int8" and run.metrics["target"]["accuracy"] > 0.8
    (shipped := tmp_path / "shipped").mkdir()
    for name in ("model.json", "model.safetensors"):
        shutil.copy(run.path / name, shipped)
    monkeypatch.setenv("AFIELD_CACHE", str(tmp_path / "no cache"))
    monkeypatch.setattr(calibration, "calibrate", lambda *_: pytest.fail("calibrated again"))
    assert np.array_equal(probabilities(afield.load(shipped), night), expected)
    assert not os.path.exists(tmp_path / "no cache")
    assert "Cannot read" not in capsys.readouterr().err

    file = afield.export(shipped)
    np.testing.assert_allclose(probabilities(afield.load(file), night), expected, atol=1e-4)
    for site in afield.load(file).sites:
        ours, theirs = (afield.load(own).predict(night, site=site) for own in (shipped, file))
        assert [(p.label, p.review) for p in ours] == [(p.label, p.review) for p in theirs]
    session, pixels = open_session(file.read_bytes()), images()
    alone = np.vstack([session.run(None, {"images": own[None]})[2] for own in pixels])
    assert np.array_equal(session.run(None, {"images": pixels})[2], alone)
    for precision in ("fp32", "bf16"):  # the second through torch, as on a GPU
        found = probabilities(afield.load(shipped, precision=precision), night)
        assert (found.argmax(1) == expected.argmax(1)).mean() > 0.9 and (found != expected).any()


def test_a_model_in_floats_stays_so_whichever_engine_fitted_it(folders, domains, tmp_path):
    day, name = domains / "day", folders["dinov2"]
    for run in (
        train(domains, tmp_path / "frozen", name, precision="fp32"),
        train(domains, tmp_path / "tuned", name, precision="fp32", method="erm", steps=2),
    ):
        encoder = (model := afield.load(run))._predictor.encoder
        assert isinstance(encoder, OnnxEncoder) and encoder.engine.precision == "fp32"
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("afield._onnx_engine.engine._NAMES", [])
            expected = afield.load(run).embed(day)
        np.testing.assert_allclose(model.embed(day), expected, atol=1e-5)


def test_a_neck_trains_on_int8_features(folders, domains, tmp_path):
    options = {"method": "erm", "freeze": True, "steps": 60, "settings": {"model.neck": [16]}}
    before = torch.get_rng_state()
    run = train(domains, tmp_path / "run", folders["dinov2"], **options)
    assert load_card(run.path).precision == "int8" and torch.get_rng_state().equal(before)
    assert afield.load(run).evaluate(domains / "day")["accuracy"] > 0.8


def test_int8_of_another_backbone_says_that_it_is_not(domains, tmp_path, capsys):
    run = train(domains, tmp_path / "run", "digits", precision="int8")
    assert "Only the default backbones have an int8 form" in capsys.readouterr().err
    assert load_card(run.path).precision != "int8"


@pytest.mark.parametrize("change", [{"num_attention_heads": 5}, {"num_hidden_layers": 10**9}])
def test_a_damaged_card_gets_a_message(folders, domains, tmp_path, change):
    run = train(domains, tmp_path / "run", folders["dinov2"])
    card = json.loads((file := run.path / "model.json").read_text())
    card["architecture"]["backbone"]["config"] |= change
    file.write_text(json.dumps(card))
    with pytest.raises(afield.UserError, match="damaged"):
        afield.load(run)


@pytest.mark.parametrize("kind", KINDS)
def test_the_slope_through_an_mlp_is_the_true_one(folders, kind):
    block = encoder_of(folders[kind], "fp32")._described[1].blocks[-1]
    row, slope, step = np.random.default_rng(0).normal(size=(3, 16))
    moved = heat._mlp(block, row + 1e-6 * step) - heat._mlp(block, row)
    assert heat._before_mlp(block, row, slope) @ step == pytest.approx(moved @ slope / 1e-6, 1e-3)


@pytest.mark.parametrize("kind", [*KINDS, "both"])
def test_heat_lies_on_the_half_that_holds_the_class(folders, kind, tmp_path):
    write_domain(tmp_path / "day", count=12, side=32)
    for file in tmp_path.glob("day/*/*.png"):
        image = picture(file.parent.name, seed=int(file.stem), side=32)
        image.paste((128, 128, 128), (0, 0, 16, 32))
        image.save(file)
    predictor = afield.load(train(tmp_path, tmp_path / "run", folders[kind]))._predictor
    pixels = images()
    pixels[:, :, :16] = 128
    maps = predictor.encoder.heat_maps(predictor.model, pixels[::2])
    assert maps.max() == 1 and maps.min() >= 0
    assert maps[..., 14:].mean() > maps[..., :14].mean()


def test_a_graphs_constants_do_not_depend_on_the_order_of_a_sum():
    random = np.random.default_rng(0)
    left, right = (random.normal(size=own).astype(np.float32) for own in ((16, 37), (37, 384)))
    order = random.permutation(37)
    np.testing.assert_array_equal(product(left, right), product(left[:, order], right[order]))
