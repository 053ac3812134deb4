"""Whole runs on a pretended GPU, where a tensor on the wrong device is an error.

Its tensors are torch's meta tensors, which have shapes and no values. Whatever is read back from it
is made up, so these runs show that the code gets through, and not that it learns.
"""

import contextlib
import re
import traceback
from unittest import mock

import pytest
import torch
from methods import runs
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import afield
from afield._torch_engine import hardware
from support import hugging_face, quick_train

aten = torch.ops.aten
MAY_CROSS = (aten.copy_.default, aten.index.Tensor, aten.index_put_.default, aten.index_put.default)


def made_up(tensor):
    if tensor.is_floating_point():
        return torch.rand(tensor.shape, dtype=tensor.dtype)
    return torch.full(tensor.shape, tensor.dtype == torch.bool, dtype=tensor.dtype)


class SecondDevice(TorchDispatchMode):
    used = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        tensors = [own for own in tree_leaves((args, kwargs)) if torch.is_tensor(own)]
        if not any(own.is_meta for own in tensors):
            return operation(*args, **kwargs)
        self.used += 1
        # Apple GPUs lack these. `singular_values` knows, and has a test of its own.
        if re.search("linalg_(?!vector_norm)|cholesky|triangular", str(operation)):
            assert any(own.name == "singular_values" for own in traceback.extract_stack())
        assert all(own.dtype != torch.float64 for own in tensors if own.is_meta)
        if operation is aten._local_scalar_dense.default:
            return made_up(args[0]).item()
        if operation is aten._to_copy.default and kwargs.get("device") == torch.device("cpu"):
            return operation(made_up(args[0]), **kwargs)
        if operation is aten.copy_.default and args[0].is_cpu:
            return args[0].copy_(made_up(args[1]))
        # As on CUDA, single numbers and indices may come from the CPU.
        if any(own.is_cpu and own.ndim for own in tensors) and not (
            operation in MAY_CROSS and args[0].is_meta
        ):
            raise AssertionError(f"{operation} got tensors on two devices")
        return operation(*args, **kwargs)


@pytest.fixture(autouse=True)
def device(monkeypatch):
    monkeypatch.setattr(hardware, "_device", lambda name: torch.device("meta"))
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
    # torch's fused optimisers refuse meta tensors.
    monkeypatch.setattr("afield._training.optimizer.Optimizer.update", lambda self, step: None)
    monkeypatch.setattr(torch, "meta", mock.Mock(), raising=False)  # for its generators
    with SecondDevice() as mode:
        yield mode
    assert mode.used


def test_the_pretence_catches_a_mix():
    with pytest.raises(AssertionError, match="two devices"):
        torch.ones(2, 2, device="meta") @ torch.ones(2, 2)


@pytest.mark.parametrize("spec", runs.SPECS)
def test_every_method(spec, domains, tmp_path):
    _, objective = runs.train(spec, domains, tmp_path / "run", steps=2)
    assert all(weight.is_meta for weight in objective.parameters())


@pytest.mark.parametrize("method", ["auto", "prototypes"])
def test_the_default_path_and_all_that_follows_it(method, domains, tmp_path):
    backbone, night = hugging_face("dinov2", tmp_path / "backbone"), domains / "night"
    options = {"method": method, "backbone": backbone, "freeze": True, "steps": None}
    run = quick_train(domains / "day", tmp_path / "run", target=night, **options)
    assert len(afield.load(run).predict(night)) == len(afield.load(run).embed(night)) == 30
    assert afield.watch(run, [night])["batches"][0]["images"] == 30
    assert afield.adapt(run, labels=night, out=tmp_path / "more").metrics["adapted"]["labels"] == 30


def test_re_identification(domains, tmp_path):
    run = quick_train(domains, tmp_path / "run", task="reid", test=domains / "night")
    assert len(afield.load(run).predict(domains / "day", gallery=domains / "dusk")) == 30
