import hashlib
import math
import os

import pytest
from hypothesis import HealthCheck, settings

# One thread a process, so that parallel tests do not fight and results do not depend on the cores.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # for the tests that import onnxruntime themselves

import support  # after those, since NumPy reads its thread count once

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _less_waiting():
    """Hundreds of runs lay the same made-up images over each other, and fault in the same pages."""
    from afield._cli.memory import keep_freed_memory
    from afield._images import near_copies

    def remembered(*arrays):
        if (key := hashlib.sha1(b"".join(own.tobytes() for own in arrays)).digest()) not in known:
            known[key] = compare(*arrays)
        return known[key]

    known, compare = {}, near_copies.compare
    near_copies.compare = remembered
    keep_freed_memory()


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("AFIELD_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(autouse=True)
def _any_speed(monkeypatch):
    """The machine's speed has no say in what fits a budget, or in what a command prints."""
    for engine in ("_torch_engine.engine.TorchEngine", "_onnx_engine.engine.OnnxEngine"):
        monkeypatch.setattr(f"afield.{engine}.operations_a_second", lambda self: 4e10)
    monkeypatch.setattr("afield._console._SECONDS_BETWEEN_LINES", math.inf)


@pytest.fixture(autouse=True)
def _no_report(request, monkeypatch):
    """Only tests marked `report` get one."""
    if not request.node.get_closest_marker("report"):
        support.skip_reports(monkeypatch)


@pytest.fixture(scope="session")
def domains(tmp_path_factory):
    """day/, dusk/ and night/, each with three classes of ten images. Do not change it."""
    return support.write_domains(tmp_path_factory.mktemp("domains"))


@pytest.fixture(scope="session")
def trained(domains, tmp_path_factory):
    """The folder of a finished run that has learnt the task. Do not change it."""
    out = tmp_path_factory.mktemp("trained") / "run"
    return support.quick_train(domains, out, test=domains / "night", steps=60).path


@pytest.fixture
def cli(capsys):
    """Runs the command in this process."""
    from afield._cli.main import run

    def call(*arguments):
        capsys.readouterr()
        status = run([str(argument) for argument in arguments])
        return support.Result(status, *capsys.readouterr())

    return call


@pytest.fixture
def no_downloads(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))


@pytest.fixture
def uncapped(monkeypatch):
    """For samples from before confidence was capped, so that theirs still tests the weights."""
    monkeypatch.setattr(
        "afield._tasks.classification.adapter.with_confidence_cap", lambda card, *_: card
    )
