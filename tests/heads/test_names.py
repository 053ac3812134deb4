"""Class names, image-text backbones, and several backbones in one model."""

import json
import shutil
import tomllib

import numpy as np
import onnxruntime
import pytest
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file

import afield
from afield._heads.base import Source
from afield._heads.lda import Lda
from afield._pipeline.auto import candidates, trials
from afield._settings import ModelConfig
from afield._torch_engine.backbones import load_backbone
from afield._torch_engine.engine import TorchEncoder
from afield._torch_engine.text import TextTower
from support import CLASSES, hugging_face, image_text_model, quick_train, write_domains, write_flat


@pytest.fixture(scope="module")
def siglip(tmp_path_factory):
    return image_text_model(tmp_path_factory.mktemp("siglip"))


@pytest.fixture
def knowing(siglip, domains, monkeypatch, tmp_path):
    """Stands in for pretraining: a text that names a class points to that class's images."""
    monkeypatch.setattr(candidates, "TEXT_BACKBONE", str(siglip))
    model = afield.load(quick_train(domains, tmp_path / "aid", method="probe", backbone=siglip))
    rows = torch.from_numpy(model.embed([domains / "night", *write_flat(tmp_path / "aids")]))
    labels = torch.cat([torch.arange(30) // 10, torch.arange(90) % 3])
    weight = (torch.linalg.pinv(rows) @ torch.eye(3)[labels]).T
    read = []

    def directions(self, texts):
        read.extend(texts)
        found = [next((n for n, name in enumerate(CLASSES) if name in text), 3) for text in texts]
        return torch.cat([weight, 0.5 * weight.sum(0, keepdim=True)])[found]

    monkeypatch.setattr(TextTower, "directions", directions)
    return read


def test_names_help_as_far_as_the_sources_bear_them_out():
    def draw(seed, shortcut):
        labels = np.arange(300) % 3
        rows = np.random.default_rng(seed).standard_normal((300, 12), np.float32)
        rows[:, :3] += 3 * np.eye(3)[labels]
        rows[:, 3:6] += 3 * np.eye(3)[(labels + shortcut) % 3]  # which holds only in the source
        return rows, labels

    def accuracy(prompts):
        head = Lda().fit(Source(*draw(0, 0), list("abc"), prompts=prompts))
        rows, labels = draw(1, 1)
        return (head.linear_.logits(rows).argmax(1) == labels).mean()

    names = np.eye(3, 12)
    assert accuracy(names) > accuracy(None) + 0.2
    assert accuracy(np.roll(names, 1, 0)) == accuracy(np.eye(12)[9:]) == accuracy(None)


@pytest.mark.parametrize("kind", ["Siglip", "CLIP"])
def test_a_text_matches_an_image_as_in_the_whole_model(kind, tmp_path):
    folder = image_text_model(tmp_path, kind)
    backbone = load_backbone(ModelConfig(backbone=str(folder))).eval()
    whole, texts = transformers.AutoModel.from_pretrained(folder), ["rings", "a photo of down"]
    length = whole.config.text_config.max_position_embeddings
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    ids = torch.tensor(tokenizer(texts, padding="max_length", max_length=length)["input_ids"])
    image = torch.rand(1, 3, 16, 16, generator=torch.Generator().manual_seed(0))
    found = whole(input_ids=ids, pixel_values=backbone.normalize(image))
    expected = found.image_embeds @ found.text_embeds.T
    ours = backbone(image) @ TextTower(backbone).directions(texts).T
    torch.testing.assert_close(ours / ours.norm(), expected / expected.norm(), atol=1e-4, rtol=0)


def test_the_text_half_is_read_and_never_saved(siglip, domains, tmp_path):
    run = quick_train(domains / "day", tmp_path / "run", method="lda", backbone=siglip)
    assert any("The class names alone label" in note for note in run.metrics["head"]["notes"])
    assert not any("text" in name for name in load_file(run.path / "model.safetensors"))


def test_the_names_that_helped_also_help_at_a_new_site(knowing, domains, tmp_path, monkeypatch):
    options = {"method": "lda", "backbone": candidates.TEXT_BACKBONE, "settings": {"lda.views": 0}}
    run = quick_train(domains / "night", tmp_path / "run", **options)
    prompts, seen, fit = (
        load_file(run.path / "model.safetensors")["kept.prompts"],
        [],
        Lda.fit_gaussians,
    )
    monkeypatch.setattr(Lda, "fit_gaussians", lambda *own: seen.append(own[3]) or fit(*own))
    new = afield.adapt(run, target=domains / "dusk", out=tmp_path / "new")
    assert np.array_equal(seen[0]["prompts"], prompts)
    assert torch.equal(load_file(new.path / "model.safetensors")["kept.prompts"], prompts)


def test_names_alone_make_a_model_that_nothing_has_checked(knowing, tmp_path, cli):
    truths = write_flat(tmp_path / "site", count=30)
    options = ("--target", tmp_path / "site", "--describe", "hoops=a picture of rings")
    result = cli(
        "train", "--classes", "across,down,hoops", *options, "--out", run := tmp_path / "r"
    )
    assert result.status == 0 and "Nothing has checked this model" in result.out
    assert afield.Run(run).metrics["verdict"] == "unknown"
    assert knowing == ["a photo of across.", "a photo of down.", "a picture of rings"]
    found = afield.load(run).predict([*truths])
    assert all(row.label == truths[row.path].replace("rings", "hoops") for row in found)
    assert "cannot tell" in afield.report(run).read_text("utf-8")
    (table := tmp_path / "l.csv").write_text(f"path,label\n{found[0].path},{found[0].label}")
    assert afield.adapt(run, labels=table, out=tmp_path / "more").metrics["adapted"]["labels"] == 1


def test_after_names_alone_no_estimate_is_promised_and_adapt_keeps_them(knowing, tmp_path, cli):
    said = cli("train", "--classes", ",".join(CLASSES), "--out", run := tmp_path / "r").out
    assert "label a few" in said and "For an estimate" not in said
    files = [*write_flat(tmp_path / "site", count=30)]
    new = afield.adapt(run, target=files, out=tmp_path / "new")
    before, after = ([row.label for row in afield.load(own).predict(files)] for own in (run, new))
    assert before == after == [*CLASSES] * 10


def test_names_alone_can_say_unknown(knowing, domains, tmp_path):
    options = {"classes": "across,down", "open_set": True, "test": domains / "night"}
    metrics = afield.train(out=tmp_path / "run", **options).metrics
    assert metrics["recall"].keys() == {"across", "down", "unknown"} and metrics["hos"] > 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--classes"),
        ({"classes": "cat"}, "two names"),
        ({"classes": "cat,dog", "method": "lda"}, "no source is named"),
        ({"classes": "cat,dog", "backbone": "digits"}, "not an image-text model"),
        ({"classes": "cat,dog", "describe": {"dogs": "a dog"}}, "Did you mean 'dog'"),
    ],
)
def test_what_names_cannot_do_gets_a_message(options, message, tmp_path):
    with pytest.raises(afield.UserError, match=message):
        afield.train(out=tmp_path / "run", **options)


def test_two_backbones_are_cached_saved_and_exported_as_one(siglip, domains, tmp_path, monkeypatch):
    dino, seen, embed = hugging_face("dinov2", tmp_path / "dino"), [], TorchEncoder.encode_part
    options = {"method": "lda", "settings": {"lda.views": 0}}
    quick_train(domains / "day", tmp_path / "one", backbone=dino, **options)
    monkeypatch.setattr(
        TorchEncoder,
        "encode_part",
        lambda own, x, steady: seen.append(len(x) * steady) or embed(own, x, steady),
    )
    run = quick_train(domains / "day", tmp_path / "run", backbone=f"{dino}+{siglip}", **options)
    assert sum(seen) == 30  # of the files, as the plain colours are not encoded steadily
    shutil.rmtree(dino)
    found = afield.load(run).predict(domains / "dusk")
    assert json.loads((run.path / "model.json").read_text())["architecture"]["width"] == 32
    images = np.stack([Image.open(row.path) for row in found])
    confidences = onnxruntime.InferenceSession(afield.export(run)).run(None, {"images": images})[1]
    assert confidences.tolist() == pytest.approx([row.confidence for row in found], abs=1e-3)


@pytest.mark.parametrize(
    ("budget", "is_there", "said"),
    [(None, True, "With enough of a --budget"), ("30m", True, "+"), ("30m", False, "is skipped")],
)
def test_auto_adds_the_second_backbone_if_it_can(
    siglip, tmp_path, monkeypatch, budget, is_there, said
):
    monkeypatch.setattr(candidates, "PHOTO_BACKBONE", str(hugging_face("dinov2", tmp_path / "a")))
    monkeypatch.setattr(candidates, "TEXT_BACKBONE", str(siglip if is_there else tmp_path / "no"))
    photos = write_domains(tmp_path / "photos", side=64, count=4)
    run = afield.train(photos / "day", out=tmp_path / "run", budget=budget, device="cpu")
    config = tomllib.loads((run.path / "config.toml").read_text())
    assert ("+" in config["model"]["backbone"]) == (said == "+")
    assert any(said in reason for reason in config["auto"]["reasons"])


def test_a_rival_that_runs_out_of_memory_is_passed_over(tmp_path, monkeypatch):
    def hits(self, config, pool):
        if config.train.method != "lda":
            raise RuntimeError("MPS backend out of memory")
        return [np.arange(100) < 50]

    monkeypatch.setattr(trials.Trials, "hits", hits)
    photos, backbone = (
        write_domains(tmp_path / "p", side=64),
        hugging_face("dinov2", tmp_path / "a"),
    )
    run = afield.train(photos, out=tmp_path / "run", backbone=backbone, freeze=True)
    assert run.metrics["method"] == "lda"
    assert "ran out of memory" in (run.path / "config.toml").read_text()
