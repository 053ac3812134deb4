"""Whole runs on a GPU."""

import pytest
import torch
from methods import runs

import afield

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
