import json
import random
import shutil
import signal

import pytest
import torch

import afield
import crashes
from afield._store import formats, run_folder
from afield._store.tensors import read_tensors
from afield._training.optimizer import Optimizer
from support import quick_flags, quick_train, weights, write_domain

EVERY_STEP = {"train.checkpoint_seconds": 0}


def command(domains, out):
    settings = ["train.checkpoint_seconds=0", "train.average=swad", "model.neck=16"]
    flags = quick_flags(method="mixstyle+dann", steps=6)
    return ["train", domains, f"--out={out}", *flags, *(f"--set={s}" for s in settings)]


def steps_saved(run):
    return int(read_tensors(run / "checkpoint.safetensors", formats.CHECKPOINT)[0]["steps_done"])


@pytest.fixture(scope="module")
def unbroken(domains, tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken") / "run"
    count = out.with_name("calls")
    assert crashes.in_child(crashes.killed_at_call, command(domains, out), out, 0, count) == 0
    return out, int(count.read_text())


def assert_resumes_to(unbroken, out):
    afield.resume(out)
    assert weights(out) == weights(unbroken[0])
    assert (out / "log.jsonl").read_text() == (unbroken[0] / "log.jsonl").read_text()
    assert afield.Run(out).metrics == afield.Run(unbroken[0]).metrics


@pytest.fixture
def at_step(monkeypatch):
    """Calls an action during a step, once."""

    def arrange(step, action):
        update, pending = Optimizer.update, [action]

        def patched(self, index):
            update(self, index)
            if index == step and pending:
                pending.pop()()

        monkeypatch.setattr(Optimizer, "update", patched)

    return arrange


@pytest.fixture
def stop(at_step):
    def train_and_stop(sources, out, step=1, **options):
        at_step(step, lambda: signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            quick_train(sources, out, **options)
        return out

    return train_and_stop


def test_a_run_killed_anywhere_resumes_to_the_same_weights(domains, unbroken, tmp_path):
    calls, draw = unbroken[1], random.Random(0)
    stretches = [draw.randrange(calls * n // 10 + 1, calls * (n + 1) // 10) for n in range(10)]
    had_checkpoint = set()
    for number in (1, *stretches, calls - 12):
        out = tmp_path / str(number)
        ending = crashes.in_child(crashes.killed_at_call, command(domains, out), out, number)
        assert ending == -signal.SIGKILL
        had_checkpoint.add((out / "checkpoint.safetensors").exists())
        assert_resumes_to(unbroken, out)
    assert had_checkpoint == {False, True}


def test_a_run_killed_inside_a_checkpoint_resumes_to_the_same_weights(domains, unbroken, tmp_path):
    draw = random.Random(0)
    for step in (1, 2, 4, 6):
        out, size = tmp_path / str(step), draw.randrange(10_000, 500_000)
        ending = crashes.in_child(crashes.write_cut_short, command(domains, out), step, size, True)
        assert ending == -signal.SIGXFSZ
        assert (out / ".checkpoint.safetensors.partial").stat().st_size == size
        assert_resumes_to(unbroken, out)


def test_a_full_disk_leaves_the_last_checkpoint_whole(domains, unbroken, tmp_path):
    out, errors = tmp_path / "run", tmp_path / "errors"
    arguments = command(domains, out)
    assert crashes.in_child(crashes.write_cut_short, arguments, 3, 50_000, False, errors) == 1
    assert "Cannot write" in errors.read_text()
    assert "Traceback" not in errors.read_text()
    assert steps_saved(out) == 2
    assert_resumes_to(unbroken, out)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_with_a_checkpoint(domains, unbroken, tmp_path, number):
    out, errors = tmp_path / "run", tmp_path / "errors"
    arguments = [*command(domains, out), "--set=train.checkpoint_seconds=3600"]
    assert crashes.in_child(crashes.signalled, arguments, 2, number, errors) == 130
    assert f"afield resume {out}" in errors.read_text()
    assert steps_saved(out) == 3
    assert_resumes_to(unbroken, out)


@pytest.mark.parametrize(
    "settings",
    [
        {"train.average": "ema"},
        {"optimizer.head_first": 0.25},
        {"optimizer.head_first": 0.75, "optimizer.name": "sgd"},
        {"data.memory_gb": 0},
        {"model.freeze": True, "model.neck": 8},
        {"augment.scale": 0.2, "augment.color": 0.3, "augment.invert": 0.5},
    ],
    ids=str,
)
def test_resuming_is_exact_with_each_option(domains, tmp_path, stop, settings):
    whole = quick_train(domains, tmp_path / "whole", settings=settings)
    assert weights(afield.resume(stop(domains, tmp_path / "run", settings=settings))) == weights(
        whole
    )


def test_resuming_a_finished_run_says_so(trained, cli):
    before = weights(trained)
    result = cli("resume", trained)
    assert (result.status, weights(trained)) == (0, before)
    assert "already finished" in result.err


def test_a_second_process_is_refused(domains, tmp_path, stop, cli):
    out = stop(domains, tmp_path / "run")
    with run_folder.locked(out):
        result = cli("resume", out)
    assert result.status == 2
    assert "Another process" in result.err


def test_changed_images_are_named(tmp_path, stop, cli):
    data = write_domain(tmp_path / "day")
    out = stop(data, tmp_path / "run")
    shutil.copy(data / "down/001.png", data / "rings/002.png")
    (data / "across/000.png").unlink()
    result = cli("resume", out)
    assert result.status == 2
    assert "rings/002.png (its content differs)" in result.err
    assert "across/000.png (the file is missing)" in result.err


def test_an_image_deleted_in_mid_run_is_named_and_the_run_resumes(tmp_path, at_step):
    data = write_domain(tmp_path / "day")
    options = {"steps": 8, "settings": {"data.memory_gb": 0}}
    whole = quick_train(data, tmp_path / "whole", **options)
    at_step(1, lambda: (data / "rings").rename(tmp_path / "away"))
    with pytest.raises(afield.UserError, match=r"rings/\d+\.png any more"):
        quick_train(data, tmp_path / "run", **options)
    assert steps_saved(tmp_path / "run") >= 2
    (tmp_path / "away").rename(data / "rings")
    assert weights(afield.resume(tmp_path / "run")) == weights(whole)


def test_a_loss_that_is_not_finite_is_named_and_spares_the_checkpoint(domains, tmp_path):
    class Faulty(afield.Method):
        def forward(self, step):
            return {"term": step.main.logits.sum() * (torch.nan if step.index == 2 else 0)}

    with pytest.raises(afield.RunError, match=r"'faulty\.term' is not finite at step 3"):
        quick_train(domains, tmp_path / "run", method=Faulty, settings=EVERY_STEP)
    assert steps_saved(tmp_path / "run") == 2
    rows = (tmp_path / "run/log.jsonl").read_text().splitlines()
    assert [json.loads(row)["step"] for row in rows] == [1, 2]


def test_running_out_of_device_memory_suggests_a_batch_size(domains, tmp_path, at_step):
    def run_out():
        raise torch.OutOfMemoryError

    at_step(0, run_out)
    with pytest.raises(afield.RunError, match="--batch-size 4"):
        quick_train(domains, tmp_path / "run")


@pytest.mark.parametrize("name", ["checkpoint.safetensors", "images.json", "config.toml"])
def test_a_file_cut_short_gets_a_message(domains, tmp_path, stop, cli, name):
    out = stop(domains, tmp_path / "run")
    content = (out / name).read_bytes()
    (out / name).write_bytes(content[: content.index(b'"', 100) + 2])
    result = cli("resume", out)
    assert result.status == 2
    assert name in result.err


def test_a_kill_between_a_runs_first_two_files_lets_it_start_again(domains, trained, tmp_path):
    shutil.copy(trained / "images.json", tmp_path)
    assert quick_train(domains, tmp_path).metrics["scored_on"] == "validation"
