"""Real processes on the CPU, talking over loopback."""

import contextlib
import os
import socket
import subprocess
import sys

import pytest

from afield._store.metrics import read_history
from support import quick_flags, weights

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo"}
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="lists threads through /proc")


def arguments(domains, out):
    settings = ["train.checkpoint_seconds=0", "train.report=false", "model.neck=8"]
    flags = [*quick_flags(method="mixstyle+dann", steps=20), *(f"--set={s}" for s in settings)]
    return ["-m", "afield", "train", domains, "--target", domains / "night", "--out", out, *flags]


@contextlib.contextmanager
def started(*command, **env):
    with subprocess.Popen(
        [sys.executable, *command], env=os.environ | LOOPBACK | env, stderr=subprocess.PIPE
    ) as job:
        try:
            yield job
        finally:
            job.terminate()


# Python runs a sitecustomize.py on its path as each process starts.
THE_SECOND_RANK_DIES = """
import os, signal
if os.environ.get("RANK") == "1":
    from afield._training.optimizer import Optimizer
    update = Optimizer.update
    def update_or_die(self, index):
        if index == 12:  # after the first checkpoint
            os.kill(os.getpid(), signal.SIGKILL)
        update(self, index)
    Optimizer.update = update_or_die
"""
TRAIN_AND_LIST_THREADS = """
import pathlib, sys
import afield
afield.train(sys.argv[1], out=sys.argv[2], method="erm", backbone="digits", steps=2,
             settings={"train.report": False})
for name in pathlib.Path("/proc/self/task").glob("*/comm"):
    print(name.read_text(), file=sys.stderr)
"""


def test_no_thread_of_the_group_outlives_a_run(domains, tmp_path):
    (script := tmp_path / "script.py").write_text(TRAIN_AND_LIST_THREADS)
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    torchrun += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    with started(*torchrun, script, domains, tmp_path / "run") as job:
        errors = job.communicate(timeout=600)[1].decode()
    assert job.returncode == 0, errors
    assert "gloo_runloop" not in errors


def test_a_job_that_lost_a_rank_resumes_to_the_weights_of_two_nodes(domains, tmp_path, cli):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    torchrun = ["-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}", "--local-addr=127.0.0.1"]
    nodes, out = tmp_path / "nodes", tmp_path / "run"
    with (
        started(*torchrun, "--node-rank=0", *arguments(domains, nodes)) as first,
        started(*torchrun, "--node-rank=1", *arguments(domains, nodes)) as second,
    ):
        for node in (first, second):
            errors = node.communicate(timeout=600)[1].decode()
            assert node.returncode == 0, errors

    (tmp_path / "sitecustomize.py").write_text(THE_SECOND_RANK_DIES)
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    with started(*arguments(domains, out), "--devices=2", PYTHONPATH=path) as job:
        errors = job.communicate(timeout=600)[1].decode()
    assert job.returncode == 1
    assert "killed by SIGKILL" in errors
    assert f"afield resume {out}" in errors
    assert len(read_history(out / "log.jsonl")) == 10

    assert cli("resume", out).status == 0
    assert weights(out) == weights(nodes)


PREDICT_AND_ADAPT = """
import sys
import torch.distributed.nn  # before the group, for the reason in `joining`
from torch import distributed
from afield._cli.main import run
from afield._encoders.features import Features
from afield._pipeline import finish
from afield._torch_engine import engine
model, images, out = sys.argv[1:]
seen, embed = [], engine.embed
engine.embed = lambda *given: seen.append(len(given[2])) or embed(*given)
finish.report = lambda folder: None
Features.plain = lambda own, _: 0 * own.of([]).sum(0) + [[1], [2], [3]]  # with no pass
distributed.init_process_group("gloo")
assert run(["predict", model, images, f"--out={out}.csv"]) == 0 and sum(seen) == 15, seen
assert run(["adapt", model, f"--target={images}", f"--out={out}"]) == 0 and sum(seen) == 30, seen
distributed.destroy_process_group()
"""


def test_predict_and_adapt_share_the_feature_pass(trained, domains, tmp_path, cli):
    (script := tmp_path / "script.py").write_text(PREDICT_AND_ADAPT)
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    torchrun += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    with started(*torchrun, script, trained, domains / "night", tmp_path / "new") as job:
        errors = job.communicate(timeout=600)[1].decode()
    assert job.returncode == 0, errors
    alone, shared = (
        cli("predict", trained, domains / "night").out,
        (tmp_path / "new.csv").read_text(),
    )
    assert [row.split(",")[:2] for row in shared.splitlines()] == [
        row.split(",")[:2] for row in alone.splitlines()
    ]
    assert (tmp_path / "new/metrics.json").is_file()
