"""What every head must do in a run."""

import shutil

import numpy as np
import pytest
from PIL import Image
from safetensors.numpy import load_file

import afield
from afield._config.methods import known_methods, look_up
from afield._heads.lda import Lda
from afield._heads.table import HEADS
from afield._images.augmentations import CHANGES, augmented, changes_in
from afield._predict.sources import expand
from support import CLASSES, SIDE, picture, quick_train, weights, write_domain

every_head = pytest.mark.parametrize(
    "name", [name for name in HEADS if name not in ("zeroshot", "ridge")]
)


def train(name, domains, out, **options):
    options = {"target": domains / "night", "method": name, "steps": None, **options}
    return quick_train([domains / "day", domains / "dusk"], out, **options)


def rows_of(run, images):
    """As they reach the saved model's head."""
    predictor = afield.load(run)._predictor
    found = predictor.each(expand(images, None), lambda outputs: outputs["features"])
    return predictor.model.neck.rows(np.stack([row for _, row in found]))


@every_head
def test_a_head_learns_the_task_without_taking_a_step(name, domains, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "afield._training.trainer.fit", lambda *_, **__: pytest.fail("the loop ran")
    )
    run = train(name, domains, tmp_path / "run")
    assert afield.load(run).evaluate(domains / "dusk")["accuracy"] > 0.9
    assert not (run.path / "log.jsonl").exists()


@every_head
def test_target_labels_change_no_weight(name, domains, tmp_path):
    random = np.random.default_rng(0)
    for path in domains.glob("night/*/*.png"):
        (folder := tmp_path / "night" / random.choice(CLASSES)).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder)
    shuffled = train(name, domains, tmp_path / "a", target=tmp_path / "night")
    assert weights(shuffled) == weights(train(name, domains, tmp_path / "b"))


@every_head
def test_a_run_stopped_while_fitting_resumes_to_the_same_model(name, domains, tmp_path):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr("afield._pipeline.fit.source_of", lambda *_: 1 / 0)
        train(name, domains, tmp_path / "a")
    assert weights(afield.resume(tmp_path / "a")) == weights(train(name, domains, tmp_path / "b"))


def test_adapting_gains_in_a_new_domain_and_no_prediction_depends_on_its_company(domains, tmp_path):
    for path in domains.glob("day/*/*.png"):
        (folder := tmp_path / "fog" / path.parent.name).mkdir(parents=True, exist_ok=True)
        Image.blend(Image.open(path), Image.new("RGB", (SIDE, SIDE), "white"), 0.7).save(
            folder / path.name
        )
    options = {"target": tmp_path / "fog", "method": "lda"}
    plain, adapted = (
        quick_train(domains / "day", tmp_path / str(n), settings={"lda.rounds": n}, **options)
        for n in (0, 5)
    )
    assert adapted.metrics["accuracy"] > plain.metrics["accuracy"] + 0.3
    model = afield.load(adapted)
    together = model.predict(tmp_path / "fog")
    alone = [model.predict(Image.open(row.path))[0] for row in together[::5]]
    assert [row.label for row in alone] == [row.label for row in together[::5]]
    expected = [row.confidence for row in together[::5]]
    assert [row.confidence for row in alone] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(
    "options",
    [
        {"settings": {"model.neck": [16]}},
        {"settings": {"model.neck": [16], "model.head": [8]}, "steps": 4},
        {"backbone": "test_resnet", "pretrained": False, "image_size": 32, "freeze": False},
        {"backbone": "test_resnet", "pretrained": False, "freeze": False, "steps": 4},
    ],
)
def test_a_head_is_fitted_on_the_features_that_it_later_sees(
    domains, tmp_path, monkeypatch, options
):
    fitted, fit = [], Lda.fit
    monkeypatch.setattr(Lda, "fit", lambda head, source: fitted.append(source) or fit(head, source))
    run = train("lda", domains, tmp_path / "run", target=None, **options)
    assert (run.path / "log.jsonl").exists() == ("steps" in options)
    seen = rows_of(run, [domains / "day", domains / "dusk"])
    assert np.abs(fitted[0].rows[:, None] - seen).max(2).min(1).max() < 1e-4


@pytest.mark.parametrize("name", ["lda", "erm"])
def test_the_model_holds_class_statistics_and_no_row_of_an_image(name, tmp_path):
    source = write_domain(tmp_path / "day")
    write_domain(source, ["slant"], count=1)
    picture("slant").save(source / "slant/saved again.bmp")
    plain = {"data.validation": 0, "lda.views": 0}
    run = quick_train(source, tmp_path / "run", method=name, settings=plain)
    saved, rows = load_file(run.path / "model.safetensors"), rows_of(run, source)
    assert saved["statistics.counts"].tolist() == [10, 10, 10, 2]
    np.testing.assert_allclose(saved["statistics.means"][0], rows[:10].mean(0), atol=1e-5)
    for key in ("statistics.means", "statistics.spread"):
        assert np.abs(saved[key][:, None] - rows).max(2).min() > 1e-4


def test_a_head_cannot_combine():
    with pytest.raises(afield.UserError, match="lda does no training"):
        look_up("dann+lda", known_methods())


def test_only_a_head_does_without_steps(domains, tmp_path):
    with pytest.raises(afield.UserError, match="erm needs one step or more"):
        quick_train(domains, tmp_path / "run", steps=0)


@pytest.mark.parametrize(
    ("name", "domain", "allowed"),
    [
        ("lda", "dusk", {"rings"}),
        ("prototypes", "day", {"rings"}),
        ("prototypes", "dusk", {"rings", "unknown"}),  # one image cannot show a domain's offset
    ],
)
def test_one_target_image_does_not_upset_the_classes(domains, tmp_path, name, domain, allowed):
    picture("rings", domain, seed=99).save(target := tmp_path / "new.png")
    run = quick_train(domains / "day", tmp_path / "run", target=target, method=name)
    assert afield.load(run).evaluate(domains / "day")["accuracy"] == 1
    assert afield.load(run).predict(target)[0].label in allowed


def test_an_augmentation_is_decided_by_its_image_and_number_and_keeps_its_shape():
    pixels = np.asarray(picture("slant").resize((40, 24)))
    views = [augmented(pixels, "abc", number) for number in range(40)]
    assert {view.shape for view in views} == {pixels.shape}
    assert len({view.tobytes() for view in views}) > 30
    assert np.array_equal(views[7], augmented(pixels, "abc", 7))
    assert {change for number in range(40) for change in changes_in("abc", number)} == {*CHANGES}
