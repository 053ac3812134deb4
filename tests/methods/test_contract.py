"""What every method must do, whatever its maths."""

import functools
import itertools
import json
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from methods import runs
from PIL import Image
from torch.optim.optimizer import register_optimizer_step_pre_hook

import afield
import support
from afield._config.methods import known_methods, look_up, needs_of
from afield._store import run_folder
from afield._store.metrics import read_history

every_method = pytest.mark.parametrize("spec", runs.SPECS)


def needs(spec):
    return needs_of(look_up(spec, known_methods()))


def history(run):
    return read_history(Path(run) / run_folder.HISTORY)


def assert_finite(run, objective):
    rows = history(run)
    assert len(rows) == 4
    assert all(math.isfinite(value) for row in rows for value in row.values())
    assert [name for name, v in objective.state_dict().items() if not v.isfinite().all()] == []


@pytest.fixture(autouse=True)
def _no_pictures():
    with runs.without_pictures():
        yield


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return support.write_domains(tmp_path_factory.mktemp("domains"), count=6)


@pytest.fixture(scope="module")
def plain(root, tmp_path_factory):
    """Four undisturbed steps, run once for each method."""

    @functools.cache
    def run(spec):
        largest = {}

        def note_gradients(optimizer, *_):
            for group in optimizer.param_groups:
                for p in (p for p in group["params"] if p.grad is not None):
                    largest[p] = max(largest.get(p, 0), float(p.grad.abs().max()))

        with register_optimizer_step_pre_hook(note_gradients):
            run, objective = runs.train(spec, root, tmp_path_factory.mktemp("plain") / "run")
        return SimpleNamespace(run=run, objective=objective, gradients=largest)

    return run


@every_method
def test_every_trainable_parameter_gets_a_gradient(spec, plain):
    gradients = plain(spec).gradients
    for name, parameter in plain(spec).objective.named_parameters():
        assert parameter in gradients, name
        # A bias just before BatchNorm may get exactly nothing.
        assert gradients[parameter] > 0 or name.endswith("bias"), name


@every_method
def test_each_method_of_the_list_changes_the_model(spec, plain):
    others = [s for s in runs.SPECS if s in ("erm", spec, *spec.split("+"))]
    same = [s for s in others if support.weights(plain(s).run) == support.weights(plain(spec).run)]
    assert same == [spec]


@every_method
def test_four_steps_equal_two_and_a_resume_and_two(spec, root, plain, tmp_path):
    expected, updates = plain(spec), itertools.count(1)

    def crash_in_the_third(*_):
        if next(updates) == 3:
            raise ZeroDivisionError

    with register_optimizer_step_pre_hook(crash_in_the_third):
        with pytest.raises(ZeroDivisionError):
            runs.train(spec, root, tmp_path / "run", settings={"train.checkpoint_seconds": 0})
        resumed = afield.resume(tmp_path / "run")
    assert next(updates) == 6, "the resumed run made two updates"
    assert support.weights(resumed) == support.weights(expected.run)
    assert history(resumed) == history(expected.run)


def test_two_ranks_end_with_equal_weights_and_buffers(root, plain, tmp_path):
    """One test for all methods, so that one pair of processes serves however tests are spread."""
    shared = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join([str(Path(support.__file__).parent), *sys.path]),
        "WORLD_SIZE": "2",
        "MASTER_ADDR": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    }
    command = [sys.executable, "-m", "methods.runs", root, tmp_path]
    processes = [subprocess.Popen([*command, rank], env={**shared, "RANK": rank}) for rank in "01"]
    try:
        assert [process.wait(900) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()

    for spec in runs.SPECS:
        first, second = (json.loads((tmp_path / f"{spec}.{n}.json").read_text()) for n in (0, 1))
        alone = runs.fingerprints(plain(spec).objective)
        assert first == second, spec
        assert first.keys() == alone.keys() and first != alone, spec
    for name in runs.HEADS:
        options = {"target": root / "night", "method": name}
        alone = support.quick_train(root / "day", tmp_path / f"{name} alone", **options)
        assert support.weights(tmp_path / name) == support.weights(alone), name


@every_method
def test_bf16_stays_finite(spec, root, plain, tmp_path):
    run, objective = runs.train(spec, root, tmp_path / "run", precision="bf16")
    assert_finite(run, objective)
    assert history(run) != history(plain(spec).run)


@pytest.mark.parametrize("size", [2, 31])
@every_method
def test_awkward_batches_stay_finite(spec, size, root, tmp_path):
    assert_finite(*runs.train(spec, root, tmp_path / "run", batch_size=size))


@pytest.fixture(scope="module")
def constant(root, tmp_path_factory):
    """Every image is the same grey. A comment makes each file differ, so none is a duplicate."""
    folder = tmp_path_factory.mktemp("constant")
    for number, path in enumerate(sorted(root.rglob("*.png"))):
        copy = (folder / path.relative_to(root)).with_suffix(".jpg")
        copy.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (support.SIDE,) * 2, (90, 90, 90)).save(copy, comment=str(number))
    return folder


@every_method
def test_constant_images_stay_finite(spec, constant, tmp_path):
    assert_finite(*runs.train(spec, constant, tmp_path / "run"))


@every_method
def test_the_saved_model_predicts_what_the_trained_one_did(spec, root, plain):
    run, network = plain(spec).run, plain(spec).objective.network.eval()
    images = [Image.open(path).convert("RGB") for path in sorted(root.glob("night/*/*.png"))]
    with torch.no_grad():
        pixels = torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) / 255
        logits = network.classify(network.backbone(pixels))[1]
    temperature = json.loads((run.path / "model.json").read_text())["temperature"]
    confidences, indices = (logits / temperature).softmax(1).max(1)

    predictions = (model := afield.load(run, device="cpu")).predict(images, site=model.sites[-1])
    assert [p.label for p in predictions] == [(*support.CLASSES, "unknown")[i] for i in indices]
    assert [p.confidence for p in predictions] == pytest.approx(confidences.tolist(), abs=1e-3)


@pytest.mark.parametrize("arrangement", ["shuffled", "flat"])
@every_method
def test_target_labels_change_no_weight(spec, arrangement, root, plain, tmp_path):
    random = np.random.default_rng(0)
    for path in sorted(root.glob("night/*/*.png")):
        folder = (
            tmp_path / "night" / ("" if arrangement == "flat" else random.choice(support.CLASSES))
        )
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder)
    run, objective = runs.train(spec, root, tmp_path / "run", target=tmp_path / "night")
    assert support.weights(run) == support.weights(plain(spec).run)
    assert runs.fingerprints(objective) == runs.fingerprints(plain(spec).objective)


@every_method
def test_a_frozen_backbone_trains_or_is_refused(spec, root, tmp_path):
    if needs(spec).backbone_passes:
        with pytest.raises(afield.UserError, match="cached features of --freeze"):
            runs.train(spec, root, tmp_path / "run", freeze=True)
    else:
        assert_finite(*runs.train(spec, root, tmp_path / "run", freeze=True))


@every_method
def test_the_defaults_learn_a_tiny_shifted_task(spec, root, tmp_path):
    settings = {"model.neck": [32]} if needs(spec).batch_norm else {}
    settings["data.near_copies"] = False  # these made-up patterns are all nearly alike
    steps = 80 if spec in ("irm", "bsp") else 40  # their penalties slow the start
    options = {"eager": False, "settings": settings, "steps": steps}
    run, _ = runs.train(spec, root, tmp_path / "run", **options)
    images = sorted(root.glob("night/*/*.png"))
    predictions = afield.load(run, device="cpu").predict(images)
    right = [p.label == path.parent.name for p, path in zip(predictions, images, strict=True)]
    assert np.mean(right) >= 0.8
