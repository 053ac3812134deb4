"""When afield asks the Hub for something, and what it asks."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import httpx
import huggingface_hub
import pytest
import timm
import torch
import transformers
from hub import PINNED, Hub
from huggingface_hub import constants
from safetensors.torch import load_file, save_file

import afield
from afield._encoders.downloads import is_here, with_tokenizer
from afield._settings import ModelConfig
from afield._torch_engine.backbones import load_backbone
from afield._torch_engine.text import TextTower, reads_text
from support import hugging_face, image_text_model, quick_train, write_domain

DINO, SIGLIP = "facebook/dinov2-small", "google/siglip2-base-patch16-224"
TIMM = "test_resnet.r160_in1k"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """With an empty cache beside it."""
    with Hub() as server:
        for name, value in {
            "ENDPOINT": server.address,
            "HUGGINGFACE_CO_URL_TEMPLATE": server.address
            + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_ETAG_TIMEOUT": 600,
            "HF_HUB_DOWNLOAD_TIMEOUT": 600,
        }.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setenv("no_proxy", "*")
        huggingface_hub.close_session()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.answering.set()
        server.shutdown()
        huggingface_hub.close_session()


def load(name, **options):
    return load_backbone(ModelConfig(backbone=name, **options)).eval()


def features(backbone):
    return backbone(torch.linspace(0, 1, 3 * 32 * 32).view(1, 3, 32, 32))


def timm_model(folder, file="model.safetensors", name=TIMM):
    folder.mkdir()
    state = timm.create_model(name).state_dict()
    (save_file if file.endswith(".safetensors") else torch.save)(state, folder / file)
    return folder


def saved_as(form, folder):
    hugging_face("dinov2", folder)
    weights, processor = folder / "model.safetensors", folder / "preprocessor_config.json"
    if form == "shards":
        model = transformers.AutoModel.from_pretrained(folder)
        model.save_pretrained(folder, max_shard_size="20KB")
        weights.unlink(missing_ok=True)
        assert len(list(folder.glob("*.safetensors"))) > 1
    elif form == "pickle":
        torch.save(load_file(weights), folder / "pytorch_model.bin")
        weights.unlink()
    elif form == "nested processor":
        nested = {"image_processor": json.loads(processor.read_text())}
        (folder / "processor_config.json").write_text(json.dumps(nested))
    if "processor" in form:
        processor.unlink()
    return folder


@pytest.mark.parametrize(
    ("form", "is_mirror"),
    [
        *(("plain", True), ("shards", False), ("pickle", True)),
        *(("nested processor", True), ("no processor", False), ("no processor", True)),
    ],
)
def test_a_transformers_model_is_asked_for_once(hub, tmp_path, form, is_mirror):
    hub.publish("some/model", folder := saved_as(form, tmp_path / "model"))
    hub.is_mirror, expected = is_mirror, load(str(folder))
    assert not is_here("some/model") and not hub.requests
    first = load("some/model")
    assert hub.requests and all("/resolve/" in path for path, _ in hub.requests)
    assert not any(word in agent for _, agent in hub.requests for word in ("torch/", "session"))
    hub.requests.clear()
    for backbone in (first, load("some/model")):
        assert backbone.preprocessing == expected.preprocessing
        assert features(backbone).equal(features(expected))
    assert is_here("some/model") and not hub.requests


@pytest.mark.parametrize("file", ["model.safetensors", "pytorch_model.bin"])
def test_a_timm_model_is_asked_for_once_and_is_as_timm_loads_it(hub, tmp_path, file):
    hub.publish(f"timm/{TIMM}", timm_model(tmp_path / "model", file))
    first = load(TIMM)
    hub.requests.clear()
    again = load(TIMM)
    assert not hub.requests
    theirs = timm.create_model(TIMM, pretrained=True, num_classes=0).state_dict()
    for backbone in (first, again):
        assert all(own.equal(theirs[key]) for key, own in backbone.encoder.state_dict().items())


def test_the_text_half_is_fetched_only_when_it_is_read(hub, tmp_path):
    hub.publish(SIGLIP, folder := image_text_model(tmp_path / "model"))
    assert reads_text(backbone := load(SIGLIP))
    assert not any("token" in path for path, _ in hub.requests)
    expected = TextTower(load(str(folder))).directions(["rings"])
    assert TextTower(backbone).directions(["rings"]).equal(expected)
    hub.requests.clear()
    assert TextTower(load(SIGLIP)).directions(["rings"]).equal(expected)
    assert not hub.requests


@pytest.mark.parametrize("cached", ["tokenizer.json", "vocab.json"])
@pytest.mark.parametrize("is_mirror", [True, False])
def test_a_tokenizer_that_is_partly_cached_is_completed(hub, tmp_path, cached, is_mirror):
    (image_text_model(tmp_path / "model") / "vocab.json").write_text("{}")
    hub.publish(SIGLIP, tmp_path / "model")
    hub.is_mirror = is_mirror
    huggingface_hub.hf_hub_download(SIGLIP, cached)
    found = {file.name for file in with_tokenizer(SIGLIP).iterdir()}
    assert {"tokenizer.json", "tokenizer_config.json", "vocab.json"} <= found
    hub.requests.clear()
    with_tokenizer(SIGLIP)
    assert not hub.requests


@pytest.mark.parametrize("name", PINNED)
def test_a_new_commit_does_not_replace_a_default_backbone(hub, tmp_path, name, caplog):
    def made(folder):
        if name.startswith("timm/"):
            return timm_model(folder, name="resnet18")
        return hugging_face("dinov2", folder)

    hub.publish(name, made(tmp_path / "then"))
    (tmp_path / "now").mkdir()
    hub.publish(name, tmp_path / "now", commit="b" * 40)
    load(name)
    assert hub.requests and all(PINNED[name] in path for path, _ in hub.requests)
    assert (f"Downloading {name} (47 MB" in caplog.text) == name.startswith("timm/")


def test_any_other_backbone_stays_at_the_commit_that_is_cached(hub, tmp_path):
    hub.publish("some/model", folder := hugging_face("dinov2", tmp_path / "then"))
    load("some/model", pretrained=False)
    assert not any("safetensors" in path for path, _ in hub.requests)
    hub.publish("some/model", hugging_face("vit", tmp_path / "now"), commit="b" * 40)
    assert features(load("some/model")).equal(features(load(str(folder))))


@pytest.mark.parametrize("name", ["some/model", f"timm/{TIMM}"])
@pytest.mark.parametrize("kind", ["gated", "private"])
def test_a_model_that_needs_a_login_says_so(hub, name, kind):
    hub.gated |= {name} if kind == "gated" else set()
    with pytest.raises(afield.UserError, match=f"{kind} model.* log in with 'hf auth login'"):
        load(name)


@pytest.mark.parametrize("name", ["some/model", TIMM])
def test_a_stalled_hub_is_waited_for_once(hub, name, monkeypatch):
    waits, ask = [], huggingface_hub.get_hf_file_metadata
    monkeypatch.setattr(
        "afield._encoders.downloads.get_hf_file_metadata",
        lambda address, timeout: waits.append(timeout) or ask(address, timeout=timeout),
    )
    monkeypatch.setattr("afield._encoders.downloads.hf_hub_download", lambda *_, **__: 1 / 0)
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 0.01)
    hub.answering.clear()
    with pytest.raises(afield.UserError, match=r"timed out.*--no-pretrained"):
        load(name)
    assert waits == [0.01]


def test_a_download_from_elsewhere_has_a_timeout_too(tmp_path, monkeypatch):
    def download(*_, **__):
        raise TimeoutError(f"after {socket.getdefaulttimeout():.0f} s")

    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    monkeypatch.setattr(torch.hub, "download_url_to_file", download)
    monkeypatch.setattr(constants, "HF_HUB_DOWNLOAD_TIMEOUT", 7)
    with pytest.raises(afield.UserError, match="after 7 s"):
        load("alexnet")
    assert socket.getdefaulttimeout() is None


@pytest.mark.skipif(sys.platform == "win32", reason="stops the server with SIGINT")
def test_with_cached_backbones_no_command_opens_a_connection(hub, tmp_path):
    for name, folder in {
        DINO: hugging_face("dinov2", tmp_path / "dino"),
        SIGLIP: image_text_model(tmp_path / "siglip"),
        f"timm/{TIMM}": timm_model(tmp_path / "timm"),
    }.items():
        hub.publish(name, folder)
        for file in folder.iterdir():  # from the main branch, as any other program fills the cache
            huggingface_hub.hf_hub_download(name, file.name)
    assert hub.requests
    hub.requests.clear()

    day, night = (str(write_domain(tmp_path / n, count=4, side=64)) for n in ("day", "night"))
    brief = ["--method=lda", "--set=lda.views=0", "--set=train.report=false"]
    commands = [
        ["train", day, "--target", night, "--out=run", "--set=lda.views=4"],
        ["train", day, f"--backbone={SIGLIP}", "--out=named", *brief],
        ["train", day, f"--backbone={TIMM}", "--image-size=32", "--out=timm-run", *brief],
        ["predict", "run", night, "--out=run.csv"],
        ["export", "run", "--out=model.onnx"],
        ["predict", "model.onnx", night, "--out=exported.csv"],
        *(["serve", model, "--port=0"] for model in ("run", "model.onnx")),
    ]
    switches = ("HF_", "ORT_", "TRANSFORMERS_", "DISABLE_TELEMETRY", "DO_NOT_TRACK")
    env = {key: value for key, value in os.environ.items() if not key.startswith(switches)}
    env |= {"HF_ENDPOINT": hub.address, "HF_HOME": str(tmp_path)}
    script, notes = Path(__file__).with_name("guarded.py"), tmp_path / "notes"
    words, served = [sys.executable, script, notes, json.dumps(commands)], []
    with subprocess.Popen(words, cwd=tmp_path, env=env, stdout=subprocess.PIPE, text=True) as job:
        try:
            for address in (line.strip() for line in job.stdout if line.startswith("http://")):
                image = Path(night, "rings/002.png").read_bytes()
                served.append(httpx.post(f"{address}/predict", content=image, timeout=600))
                job.send_signal(signal.SIGINT)
            status = job.wait()
        finally:
            job.kill()
    assert hub.requests == []
    assert set(notes.read_text().splitlines()) == {
        "refused socket.connect example.invalid",  # the guard's trial of itself
        "onnxruntime is quiet",
    }
    assert status == 0 and [answer.status_code for answer in served] == [200, 200]
    assert DINO in (tmp_path / "run/config.toml").read_text()
    assert "The class names alone" in (tmp_path / "named/metrics.json").read_text()


@pytest.mark.report
def test_a_shared_model_opens_by_its_name(hub, domains, tmp_path, cli, monkeypatch):
    def share(out, commit, **options):
        run = quick_train(domains / "day", tmp_path / out, method="lda", **options).path
        (folder := tmp_path / commit).mkdir()
        for name in ("model.json", "model.safetensors", "README.md"):
            shutil.copy(run / name, folder)
        hub.publish("team/cells", folder, commit)
        return run

    run = share("first", "a" * 40, target=domains / "night")
    card = huggingface_hub.ModelCard.load(run / "README.md")
    assert (card.data.library_name, card.data.eval_results[0].metric_type) == ("afield", "accuracy")
    assert "| night | 0 | measured |" in card.text and str(domains) not in card.content
    night = domains / "night"
    assert cli("predict", "hf://team/cells", night).out == cli("predict", run, night).out
    assert cli("adapt", "hf://team/cells", "--target", night, "--out", tmp_path / "b").status == 0

    share("second", "b" * 40)
    assert afield.load("hf://team/cells").sites == ["sources"]
    assert afield.load(f"hf://team/cells@{'a' * 40}").sites == ["sources", "night"]
    assert "no public model 'team/other'" in cli("predict", "hf://team/other", night).err
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert afield.load("hf://team/cells").sites == ["sources"]

    (run / "README.md").write_text("Mine")
    assert afield.report(run) and (run / "README.md").read_text() == "Mine"
