import os
import sys

import pytest

import afield
import support

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="submitit needs POSIX")


def test_submitits_local_executor_gives_what_this_process_does(recipe, domains, tmp_path):
    class Shrink(afield.Method):
        def forward(self, step):
            return {"norm": step.main.features.square().mean()}

    class Dies(afield.Method):
        def build(self):
            raise SystemExit("as a job does when its node fails")

    asked = {"data": domains, "tasks": "day"}
    here = afield.bench(recipe(), out=tmp_path / "here", methods=["erm", Shrink], **asked)
    there = afield.bench(
        recipe(), out=tmp_path / "there", methods=["erm", Shrink, Dies], submit="local", **asked
    )

    assert len(list((tmp_path / "there/jobs").glob("*_log.out"))) == 2
    assert list(there.runs) == list(here.runs) == [("erm", "day", 0), ("shrink", "day", 0)]
    assert all(
        support.weights(there.runs[k]) == support.weights(run) for k, run in here.runs.items()
    )
    ((folder, why),) = there.failed.items()
    assert folder == tmp_path / "there/cells/dies/day/seed-0" and "_log.err" in why


def test_slurm_gets_one_array_with_the_options(cli, recipe, domains, tmp_path, monkeypatch):
    for name in ("sbatch", "srun"):
        (tmp_path / name).write_text(f'#!/bin/sh\ncp "$1" "{tmp_path}/sent"\necho full >&2\nexit 1')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    options = ("--job=partition=gpu", "--job=gpus_per_node=1", "--job=array_parallelism=2")
    out = tmp_path / "out"
    result = cli("bench", recipe(), "--data", domains, "--out", out, "--submit=slurm", *options)

    assert result.status == 1 and "Slurm refused the jobs: full" in result.err
    sent = (tmp_path / "sent").read_text().splitlines()
    for option in ("array=0-2%2", "partition=gpu", "gpus-per-node=1", "time=240"):
        assert f"#SBATCH --{option}" in sent


def test_what_is_not_installed_is_named(cli, recipe, domains, tmp_path, monkeypatch):
    command = ("bench", recipe(), "--data", domains, "--out", tmp_path, "--submit=slurm")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "needs Slurm's sbatch" in cli(*command).err
    monkeypatch.setitem(sys.modules, "submitit", None)
    assert "[slurm]" in cli(*command).err
