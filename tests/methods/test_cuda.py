"""Whole runs on a GPU."""

import pytest
import torch
from methods import runs

import afield
from support import quick_train

DEVICE = "cuda"
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("spec", runs.SPECS)
def test_a_model_trained_on_the_gpu_answers_alike_on_the_cpu(spec, domains, tmp_path):
    with runs.without_pictures():
        run, objective = runs.train(
            spec, domains, tmp_path / "run", device=DEVICE, precision="auto"
        )
    assert {weight.device.type for weight in objective.parameters()} == {DEVICE}
    there, here = (
        afield.load(run.path, device=device, precision="fp32").predict(domains / "night")
        for device in (DEVICE, "cpu")
    )
    # Convolutions on a GPU may round to TF32.
    expected = pytest.approx([row.confidence for row in here], abs=1e-2)
    assert [row.confidence for row in there] == expected


@pytest.mark.parametrize("name", runs.HEADS)
def test_a_head_is_fitted_from_features_made_on_the_gpu(name, domains, tmp_path):
    options = {"target": domains / "night", "method": name, "device": DEVICE}
    run = quick_train(domains / "day", tmp_path / "run", **options)
    assert afield.load(run, device="cpu").evaluate(domains / "day")["accuracy"] > 0.8
