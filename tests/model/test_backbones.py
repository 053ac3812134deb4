import copy
import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file

import afield
from afield._settings import ModelConfig
from afield._torch_engine.backbones import load_backbone
from afield._torch_engine.sites import attach, find_sites
from support import hugging_face, quick_train


def random_backbone(name, size):
    return load_backbone(ModelConfig(backbone=name, pretrained=False, image_size=size))


@pytest.mark.parametrize(
    ("name", "size", "sites"),
    [
        ("resnet10t", 64, ["layer1", "layer2", "layer3", "layer4"]),
        ("test_convnext", 64, ["stages.0", "stages.1", "stages.2", "norm_pre"]),
        ("test_vit", 160, ["blocks.0", "blocks.1", "blocks.2", "blocks.3"]),
    ],
)
def test_sites_are_the_ends_of_stages_or_the_early_blocks(name, size, sites):
    assert [site.name for site in find_sites(random_backbone(name, size))] == sites


def test_a_copy_of_a_styled_network_is_not_styled():
    backbone = random_backbone("digits", 16).eval()
    slot, images = (
        attach(backbone, dict(enumerate(find_sites(backbone), 1))),
        torch.rand(2, 3, 16, 16),
    )
    plain, twin = backbone(images), copy.deepcopy(backbone)
    slot.restyler = lambda x, site: x + 1
    assert torch.equal(twin(images), plain)
    assert not torch.equal(backbone(images), plain)


@pytest.mark.parametrize("kind", ["resnet", "vit", "dinov2"])
def test_a_hugging_face_model_trains_and_then_needs_only_its_two_files(kind, domains, tmp_path):
    backbone = hugging_face(kind, tmp_path / "backbone")
    options = {"method": "neophile", "image_size": 40, "settings": {"neophile.every": 1}}
    run = quick_train(domains, tmp_path / "run", backbone=backbone, **options)
    assert "neophile.styled" in (run.path / "log.jsonl").read_text()
    expected = afield.load(run).predict(domains / "night")
    assert json.loads((run.path / "model.json").read_text())["preprocessing"]["mean"] == [0.4] * 3

    shutil.rmtree(backbone)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    for name in ("model.json", "model.safetensors"):
        shutil.copy(run.path / name, elsewhere)
    assert afield.load(elsewhere).predict(domains / "night") == expected


def test_vgg_has_its_true_width_and_sites():
    backbone = load_backbone(ModelConfig(backbone="vgg11", image_size=32, pretrained=False))
    assert backbone.width == 4096 and len(find_sites(backbone)) >= 3


def test_alexnet_trains(domains, tmp_path):
    options = {"backbone": "alexnet", "image_size": 64, "pretrained": False, "steps": 1}
    settings = {"optimizer.name": "sgd", "optimizer.momentum": 0}
    run = quick_train(
        domains / "day",
        tmp_path / "run",
        method="mixstyle",
        batch_size=2,
        settings=settings,
        **options,
    )
    assert json.loads((run.path / "model.json").read_text())["architecture"]["width"] == 4096
    shutil.rmtree(run.path)  # a quarter of a gigabyte


@pytest.mark.parametrize(("name", "suffix"), [("digits", ".pth"), ("test_resnet", ".safetensors")])
def test_weights_come_from_a_local_file(name, suffix, domains, tmp_path):
    state = random_backbone(name, 32).encoder.state_dict()
    file = tmp_path / f"weights{suffix}"
    (torch.save if suffix == ".pth" else save_file)(state, file)
    options = {"backbone": name, "image_size": 32, "settings": {"model.weights": str(file)}}
    run = quick_train(domains / "day", tmp_path / "run", freeze=True, **options)
    saved = load_file(run.path / "model.safetensors")
    assert all(torch.equal(saved[f"backbone.encoder.{key}"], state[key]) for key in state)


@pytest.mark.parametrize("kind", ["vit", "dinov2", "clip", "swin"])
def test_weights_are_stored_and_read_under_their_published_names(kind, domains, tmp_path):
    folder = hugging_face(kind, tmp_path / "backbone")
    published = load_file(file := shutil.move(folder / "model.safetensors", tmp_path))
    options = {"backbone": folder, "image_size": 32, "settings": {"model.weights": file}}
    run = quick_train(domains / "day", tmp_path / "run", method="probe", **options)
    saved = load_file(run.path / "model.safetensors")
    for name, value in published.items():
        key = "backbone.encoder.model." + name.removeprefix("vision_model.")
        assert "pooler" in name or saved[key].equal(value)
    assert afield.load(run).evaluate(domains / "day")["accuracy"] > 0.6


def test_a_weights_file_of_another_model_gets_a_message(tmp_path):
    vit, other = (hugging_face(kind, tmp_path / kind) for kind in ("vit", "clip"))
    with pytest.raises(afield.UserError, match=r"Cannot load .*model.safetensors as .*it lacks"):
        load_backbone(ModelConfig(backbone=str(vit), weights=str(other / "model.safetensors")))


def test_a_weights_file_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "sprung"), "w")

    torch.save({"weight": Trap()}, tmp_path / "weights.pth")
    with pytest.raises(afield.UserError, match="not a plain file of weights"):
        load_backbone(ModelConfig(backbone="digits", weights=str(tmp_path / "weights.pth")))
    assert not (tmp_path / "sprung").exists()


@pytest.mark.parametrize("name", ["resnet18.a1_in1k", "facebook/dinov2-small"])
def test_a_failed_download_names_ways_on_that_work(name, no_downloads):
    with pytest.raises(afield.UserError, match=r"model\.weights=FILE.*--no-pretrained") as refusal:
        load_backbone(ModelConfig(backbone=name))
    advised = "resnet18" if "--backbone resnet18" in str(refusal.value) else name
    assert load_backbone(ModelConfig(backbone=advised, pretrained=False)).dry_pass().shape[1] == 512
