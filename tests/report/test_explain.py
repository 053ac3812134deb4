import csv
import json
import re

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from report.cards import card_of
from torch import nn

import afield
from afield._encoders.base import HEAT_GRID as GRID
from afield._evaluation.suspects import find_suspects
from afield._readers.moved import load_dataset
from afield._settings import ModelConfig
from afield._store.outputs import read_explanations
from afield._torch_engine.backbones import load_backbone
from afield._torch_engine.heat import heat_maps
from afield._torch_engine.network import Network
from support import hugging_face, picture, quick_train, write_domain


def suspects_of(folder):
    with (folder / "suspect-labels.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def cases_of(folder):
    page = afield.report(folder).read_text("utf-8")
    return re.search('<div class="cases">.*?\n</div>\n\n', page, re.S)[0].split("<h3>")[1:]


def test_a_misfiled_source_image_is_the_first_suspect(folder):
    first = suspects_of(folder)[0]
    assert list(first) == ["path", "label", "suggested", "score"]
    assert first["path"].endswith("down/misfiled.png")
    assert (first["label"], first["suggested"]) == ("down", "rings")
    assert "down → rings?" in afield.report(folder).read_text("utf-8")


def test_suspects_stay_text_in_a_spreadsheet(tmp_path):
    source = write_domain(tmp_path / "day", ["down", "rings"], count=12)
    picture("rings", seed=99).save(source / "down" / "misfiled.png")
    (source / "down").rename(source / "=1+1")
    (source / "rings").rename(source / "@a,b")
    first = suspects_of(quick_train(source, tmp_path / "run", method="lda", steps=None).path)[0]
    assert (first["label"], first["suggested"]) == ("'=1+1", "'@a,b")


def test_a_confident_mistake_stands_beside_its_nearest_training_images(folder):
    case = next(case for case in cases_of(folder) if "misfiled.png" in case.split("veil")[0])
    assert re.match("across <.*taken for</span> rings", case)
    image, heat, *nearest = re.findall("<figcaption>(.*?)<", case)
    assert (image, heat, len(nearest)) == ("misfiled.png", "rests on", 3)
    assert nearest.count("rings") >= 2  # the source's misfiled image shows rings too


def test_labels_that_come_later_get_their_heat_maps_too(folder, edit, cli, tmp_path):
    target = json.loads((folder / "images.json").read_text())["target"]
    edit("images.json", target=[[*row[:2], None, *row[3:]] for row in target])
    assert not any("taken for" in case for case in cases_of(folder))

    known = read_explanations(
        folder / "explanations.safetensors", load_dataset(folder / "images.json"), 3
    )
    row = next(
        n for n, own in enumerate(target) if own[2] == "down" and n not in known.heat["target"][0]
    )
    found = afield.load(folder).predict([own[0] for own in target])
    lines = [f"{own.path},{'rings' if n == row else own.label}\n" for n, own in enumerate(found)]
    (labels := tmp_path / "labels.csv").write_text("path,label\n" + "".join(lines))
    assert cli("evaluate", folder, labels).status == 0
    (case,) = cases_of(folder)
    assert re.findall("<figcaption>(.*?)<", case)[1:] == ["rests on", *["down"] * 3]


def network_of(name, size, seed=0):
    torch.manual_seed(seed)
    backbone = load_backbone(ModelConfig(backbone=str(name), pretrained=False, image_size=size))
    if name == "digits":
        backbone.encoder = nn.Sequential(nn.Flatten(), nn.Linear(3 * size[0] * size[1], 3 * 64))
    card = card_of("ab")
    width = backbone.dry_pass().shape[1]
    architecture = card.architecture.model_copy(update={"width": width})
    return Network(backbone, architecture).eval(), card


@pytest.mark.parametrize("kind", ["resnet", "dinov2", "clip", "swin", "test_convnext", "test_vit"])
def test_the_heat_lies_on_the_part_that_decides(kind, tmp_path):
    name = kind if kind.startswith("test") else hugging_face(kind, tmp_path)
    size = {"resnet": (128, 192), "test_convnext": (128, 192), "dinov2": (48, 64)}.get(kind)
    size = size or (32, 32) if kind != "test_vit" else (96, 96)
    # With random weights a network does not always look where it should.
    assert sum(is_hottest_at_the_mark(*network_of(name, size, seed)) for seed in range(7)) >= 4


def is_hottest_at_the_mark(network, card):
    height, width = network.backbone.preprocessing.size
    blank = torch.full((1, 3, height, width), 0.5)
    marked = blank.clone()
    marked[:, 0, : height // 3, -width // 3 :] = 1
    with torch.no_grad():
        without, own = network.backbone(blank), network.backbone(marked)
        direction = (own - without) / (own - without).square().sum()
        network.head[-1].weight.copy_(torch.cat([direction, -direction]))
        network.head[-1].bias.copy_(-network.head[-1].weight @ (own + without)[0] / 2)
    (heat,) = heat_maps(network, card, marked)
    down, across = divmod(int(heat.argmax()), GRID)
    assert all(parameter.grad is None for parameter in network.parameters())
    return down < GRID / 2 <= across


def test_a_backbone_with_no_maps_or_tokens_is_explained_by_its_pixels():
    network, card = network_of("digits", (16, 16))
    network.backbone.encoder[1].weight.data.view(-1, 3, 16, 16)[:, :, :8] = 0
    (heat,) = heat_maps(network, card, torch.rand(1, 3, 16, 16))
    assert (heat[: GRID // 2].max(), heat.max()) == (0, 1)


def clusters(sizes, seed=0):
    random, labels = np.random.default_rng(seed), np.arange(len(sizes)).repeat(sizes)
    centres = random.standard_normal((len(sizes), 32), np.float32)
    return centres[labels] + 0.5 * random.standard_normal((len(labels), 32), np.float32), labels


def test_flipped_labels_are_the_top_suspects_and_a_rare_class_is_not():
    rows, labels = clusters([200, 100, 60, 3, 1])
    flipped, given = np.arange(0, 360, 20), labels.copy()
    given[flipped] = (labels[flipped] + 1) % 3
    found = find_suspects(rows, given, 5)
    assert sorted(found.rows.tolist()) == flipped.tolist()
    assert np.array_equal(found.suggested, labels[found.rows])


@settings(max_examples=30)
@given(st.lists(st.integers(0, 6), min_size=2, max_size=5), st.sampled_from([0, 1]))
def test_any_rows_give_suspects_in_order_with_another_label(sizes, scale):
    rows, labels = clusters(sizes)
    found = find_suspects(scale * rows[::-1], labels, len(sizes))
    assert (found.suggested != labels[found.rows]).all()
    assert found.scores.tolist() == sorted(found.scores.tolist(), reverse=True)
    assert ((found.scores > 0) & (found.scores <= 1)).all()
