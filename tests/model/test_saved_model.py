import json
import shutil

import pytest
from PIL import Image

import afield
from support import CLASSES, picture, quick_train, write_domain


@pytest.fixture
def model_folder(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "model")


def edit_card(folder, change):
    card = json.loads((folder / "model.json").read_text())
    change(card)
    (folder / "model.json").write_text(json.dumps(card))


def test_paths_and_pil_images_get_the_same_answers(trained, domains):
    path, model = domains / "day/rings/002.png", afield.load(trained)
    with Image.open(path) as image:
        by_path, by_image = model.predict([path, image])
    assert (by_path.path, by_path.label) == (str(path), "rings")
    assert (by_image.path, by_image.label) == (None, "rings")
    assert by_image.confidence == pytest.approx(by_path.confidence)
    assert model.classes == list(CLASSES)


def test_training_images_never_flatter_a_score_on_others(trained, domains, tmp_path, cli):
    dataset = json.loads((trained / "images.json").read_text())
    for model in map(afield.load, (trained, afield.export(trained, out=tmp_path / "m.onnx"))):
        scores = model.evaluate(domains)
        assert scores["images"] == len(dataset["validation"] + dataset["test"]) == 36
        assert not scores["training_score"]

    own = afield.load(trained).evaluate(domains / "day")
    assert own["training_score"] and own["images"] == 30
    printed = cli("evaluate", trained, domains / "day").out
    assert "This is a training score" in printed and "random sample" not in printed


def test_evaluate_repeats_the_test_score_of_the_run(trained, domains, cli):
    scores = json.loads(cli("evaluate", trained, domains / "night", "--json").out)
    metrics = afield.Run(trained).metrics
    assert metrics["accuracy"] > 0.9
    # A confidence's last digits depend on the size of its batch.
    expected = metrics["test"] | {"coverage": [*map(pytest.approx, metrics["test"]["coverage"])]}
    assert {key: scores[key] for key in expected} == expected


def test_any_method_can_say_unknown_with_no_target(domains, tmp_path):
    settings = {"open_set.reject": 0.3, "data.validation": 0.3}
    run = quick_train(domains, tmp_path / "run", open_set=True, steps=60, settings=settings)
    assert run.metrics["validation"]["accuracy"] == pytest.approx(0.7, abs=0.05)
    model = afield.load(run)
    assert model.predict(picture("slant"))[0].label == "unknown"
    scores = model.evaluate(write_domain(tmp_path / "day", [*CLASSES, "slant"]))
    assert scores["unk"] > 0.8
    assert scores["hos"] == pytest.approx(2 / (1 / scores["unk"] + 1 / scores["os_star"]))


@pytest.mark.parametrize("name", ["model.json", "model.safetensors"])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.98])
def test_a_file_cut_short_gets_a_message(model_folder, name, share):
    content = (model_folder / name).read_bytes()
    (model_folder / name).write_bytes(content[: int(share * len(content))])
    with pytest.raises(afield.UserError, match=f"{name} is damaged"):
        afield.load(model_folder)


def test_one_flipped_bit_is_noticed(model_folder):
    content = bytearray((model_folder / "model.safetensors").read_bytes())
    content[-100] ^= 1
    (model_folder / "model.safetensors").write_bytes(content)
    with pytest.raises(afield.UserError, match="checksum"):
        afield.load(model_folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda card: card.update(format=card["format"] + 1), "Upgrade afield"),
        (lambda card: card.pop("format"), "no valid format"),
        (lambda card: card["classes"].pop(), "classes do not match"),
        (lambda card: card.update(weights_digest="0"), "not the file"),
        (lambda card: card["architecture"].update(head=[7]), "damaged"),
        (lambda card: card["architecture"].update(head=[131072] * 16), "damaged"),
        (
            lambda card: card["architecture"]["backbone"].update(library="timm", name="hf-hub:a/b"),
            "no backbone",
        ),
    ],
)
def test_a_card_that_does_not_fit_gets_a_message(model_folder, change, message):
    edit_card(model_folder, change)
    with pytest.raises(afield.UserError, match=message):
        afield.load(model_folder)


def test_a_card_cannot_name_code_to_run(model_folder):
    (model_folder / "trap.py").write_text(f"open({str(model_folder / 'sprung')!r}, 'w')")
    config = {"model_type": "trap", "auto_map": {"AutoModel": "trap.A", "AutoConfig": "trap.B"}}
    backbone = {"library": "transformers", "name": str(model_folder), "config": config}
    edit_card(model_folder, lambda card: card["architecture"].update(backbone=backbone))
    with pytest.raises(afield.UserError, match="damaged"):
        afield.load(model_folder)
    assert not (model_folder / "sprung").exists()
