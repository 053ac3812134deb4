"""A stored file with any one value changed opens or gives one message, in little memory.

The report's files are in tests/report/test_changed_runs.py.
"""

import json
import os
import shutil
import subprocess
import sys
import tomllib

import pytest
import tomli_w
from hypothesis import strategies as st

import afield
import support
from afield._apps.label.command import open_session
from afield._store import formats
from afield._store.tensors import read_tensors, write_tensors
from changes import TENSORS, change, on_linux, under_a_cap, works_or_is_refused
from places import labelled, write_site
from support import hugging_face, quick_train

pytestmark = on_linux


@pytest.fixture(scope="module")
def runs(domains, tmp_path_factory):
    root, night = tmp_path_factory.mktemp("stored"), domains / "night"
    with pytest.MonkeyPatch.context() as patch:
        support.skip_reports(patch)
        patch.setenv("AFIELD_CACHE", str(root / "cache"))
        backbone = hugging_face("dinov2", root / "backbone")
        quick_train(domains / "day", root / "vit", backbone=backbone, method="lda", target=night)
        run = quick_train(domains / "day", root / "plain", method="lda", target=night)
        taught = afield.adapt(run, labels=night, max_error=0.3, out=root / "taught")
        south = write_site(root / "south", "south", 30)
        labels = labelled(root / "south.csv", sorted(south.iterdir())[:12])
        both = afield.adapt(taught, target=south, labels=labels, out=root / "digits")
        assert (
            afield.load(both).sites == ["sources", "night", "south"] and both.metrics["guarantee"]
        )
        patch.setattr("afield._pipeline.train.finish", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            quick_train(domains / "day", root / "stopped", settings={"train.checkpoint_seconds": 0})
    return root


def copy_of(folder, tmp_path):
    shutil.rmtree(tmp_path / "run", ignore_errors=True)
    return shutil.copytree(folder, tmp_path / "run")


def use(run, domains):
    rows = afield.load(run).predict(domains / "day/rings")
    assert [0 <= row.confidence <= 1 for row in rows] == [True] * 10


@pytest.mark.parametrize("kind", ["vit", "digits"])
def test_a_card(runs, domains, tmp_path, kind):
    def alter(run, data):
        file = run / "model.json"
        file.write_text(json.dumps(change(data, json.loads(file.read_text()))))

    works_or_is_refused(
        120, lambda: copy_of(runs / kind, tmp_path), alter, lambda run: use(run, domains)
    )


@pytest.mark.parametrize(
    ("kind", "edit"),
    [
        ("vit", lambda c: c["architecture"]["backbone"]["config"].update(num_hidden_layers=10**6)),
        ("vit", lambda card: card["preprocessing"].update(size=[4096, 4096])),
        ("digits", lambda card: card["preprocessing"].update(size=[2048, 2048])),
        ("digits", lambda card: card.update(temperature=1e-300)),
        (
            "digits",
            lambda c: c["architecture"]["backbone"].update(
                library="timm", name="vit_giant_patch14_224"
            ),
        ),
    ],
)
def test_a_costly_card_is_refused(runs, tmp_path, kind, edit):
    file = copy_of(runs / kind, tmp_path) / "model.json"
    afield.load(file.parent)
    edit(card := json.loads(file.read_text()))
    file.write_text(json.dumps(card))
    with pytest.raises(afield.UserError), under_a_cap():
        afield.load(file.parent)


def test_a_models_tensors(runs, domains, tmp_path):
    def alter(run, data):
        tensors = read_tensors(run / "model.safetensors", formats.WEIGHTS)[0]
        part = data.draw(st.sampled_from(sorted({name.split(".")[0] for name in tensors})))
        name = data.draw(st.sampled_from(sorted(own for own in tensors if own.startswith(part))))
        tensors[name] = data.draw(TENSORS)(tensors[name])
        card = json.loads((run / "model.json").read_text())
        card["weights_digest"] = write_tensors(run / "model.safetensors", tensors, formats.WEIGHTS)
        (run / "model.json").write_text(json.dumps(card))

    def use_fully(run):
        use(run, domains)
        json.dumps(afield.watch(run, [domains / "dusk"]), allow_nan=False)
        afield.adapt(run, target=domains / "dusk", out=run / "next")

    works_or_is_refused(100, lambda: copy_of(runs / "digits", tmp_path), alter, use_fully)


def test_a_label_store(runs, tmp_path):
    def alter(run, data):
        file = run / "label-store.json"
        file.write_text(json.dumps(change(data, json.loads(file.read_text()))))

    def use_fully(run):
        afield.adapt(run, out=run / "next")
        open_session(run).queues["target"].lease("tab")

    works_or_is_refused(60, lambda: copy_of(runs / "digits", tmp_path), alter, use_fully)


@pytest.mark.parametrize(
    "name", ["config.toml", "images.json", "log.jsonl", "checkpoint.safetensors"]
)
def test_a_stopped_run(runs, tmp_path, name):
    def alter(run, data):
        file = run / name
        if name == "config.toml":
            costly = ("steps", "batch_size", "devices")  # they ask for much work, as a user may
            file.write_text(tomli_w.dumps(change(data, tomllib.loads(file.read_text()), costly)))
        elif name == "checkpoint.safetensors":
            tensors = read_tensors(file, formats.CHECKPOINT)[0]
            key = data.draw(st.sampled_from(sorted(tensors)))
            write_tensors(
                file, tensors | {key: data.draw(TENSORS)(tensors[key])}, formats.CHECKPOINT
            )
        else:
            first, *rest = file.read_text().splitlines()
            file.write_text("\n".join([json.dumps(change(data, json.loads(first))), *rest, ""]))

    def resume(run):
        assert afield.resume(run).metrics["method"] == "erm"

    count = 120 if name == "images.json" else 40  # of which few changes are harmless
    works_or_is_refused(count, lambda: copy_of(runs / "stopped", tmp_path), alter, resume)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_behind_the_output_is_one_message(domains):
    with open("/dev/full", "w") as full:
        words = [sys.executable, "-m", "afield", "check", domains, "--json"]
        result = subprocess.run(words, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (
        1,
        "Error: Cannot use the output: No space left on device.\n",
    )
