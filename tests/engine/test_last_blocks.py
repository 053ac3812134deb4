import pytest
import torch
from safetensors.torch import load_file

import afield
from afield._torch_engine.embedder import embed
from support import hugging_face, quick_train, weights, without_the_plain

LAST = {"model.last_blocks": 1}


@pytest.fixture(scope="module")
def vit(tmp_path_factory):
    torch.manual_seed(0)
    return hugging_face("dinov2", tmp_path_factory.mktemp("vit"))


@pytest.mark.parametrize("method", ["mixstyle", "neophile", "lda"])
def test_only_the_last_blocks_learn_and_each_image_passes_the_others_once(
    vit, domains, tmp_path, monkeypatch, method
):
    images = without_the_plain(monkeypatch)

    def counted(backbone, hardware, inputs, steady=False):
        images.append(len(inputs) * (inputs.ndim == 4))
        return embed(backbone, hardware, inputs, steady)

    for module in ("_torch_engine.engine", "_torch_engine.activation_store", "_training.trainer"):
        monkeypatch.setattr(f"afield.{module}.embed", counted)
    settings = {**LAST, "lda.views": 0, "neophile.every": 1, "data.memory_gb": 0}
    options = {"method": method, "freeze": False, "test": domains / "dusk", "settings": settings}
    run = quick_train(domains / "day", tmp_path / "run", backbone=vit, **options)
    assert sum(images) == 60
    before, after = load_file(vit / "model.safetensors"), load_file(run.path / "model.safetensors")
    changed = [k for k, v in before.items() if not v.equal(after[f"backbone.encoder.model.{k}"])]
    assert any(".2." in name for name in changed)
    assert [name for name in changed if ".2." not in name and "layernorm" not in name] == []
    assert afield.load(run).evaluate(domains / "dusk")["recall"] == run.metrics["recall"]


def test_a_resnet_trains_its_last_stage_and_the_others_keep_their_statistics(domains, tmp_path):
    resnet = hugging_face("resnet", tmp_path / "resnet")
    options = {"method": "osbp", "target": domains / "dusk", "settings": LAST, "image_size": 64}
    run = quick_train(domains / "day", tmp_path / "run", backbone=resnet, **options)
    before, after = (load_file(own / "model.safetensors") for own in (resnet, run.path))
    changed = {k for k, v in before.items() if not v.equal(after[f"backbone.encoder.model.{k}"])}
    assert changed == {name for name in before if "stages.3." in name}
    assert afield.load(run).evaluate(domains / "dusk")["recall"] == run.metrics["recall"]


def test_styles_reach_the_stored_activations_and_a_stopped_run_resumes(domains, tmp_path):
    def train(out, p):
        settings = {**LAST, "mixstyle.p": p, "train.checkpoint_seconds": 0}
        options = {"backbone": "test_vit", "pretrained": False, "image_size": 32}
        return quick_train(
            domains / "day", tmp_path / out, method="mixstyle", settings=settings, **options
        )

    with pytest.MonkeyPatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            "afield._training.optimizer.Optimizer.prepare", lambda _, step: 1 / (step - 2)
        )
        train("stopped", 1)
    assert weights(afield.resume(tmp_path / "stopped")) == weights(styled := train("whole", 1))
    assert weights(train("plain", 0)) != weights(styled)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"backbone": "digits", "settings": {"model.last_blocks": 2}}, "can be 1 at most"),
        ({"freeze": True}, "--no-freeze"),
        ({"method": "fixmatch"}, "fixmatch shows the whole backbone"),
        ({"settings": {"model.last_blocks": 3}}, "can be 2 at most"),
    ],
)
def test_what_cannot_work_is_refused(vit, domains, tmp_path, options, message):
    with pytest.raises(afield.UserError, match=message):
        quick_train(domains, tmp_path / "run", **{"backbone": vit, "settings": LAST, **options})
