import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from PIL import Image

import afield
from afield._encoders.onnx_runtime import quiet_onnxruntime
from afield._torch_engine import engine
from support import CLASSES, hugging_face, quick_train, write_domain


@pytest.mark.parametrize(
    "options",
    [
        {"open_set": True, "steps": 60},
        {"method": "prototypes"},
        {"method": "lda", "open_set": True, "settings": {"open_set.reject": 0.8}},
    ],
    ids=["threshold", "unknown output", "adapted"],
)
def test_onnx_answers_as_predict_does(domains, tmp_path, options):
    target = write_domain(tmp_path / "day", [*CLASSES, "slant"])
    run = quick_train(domains, tmp_path / "run", target=target, **options)
    expected = afield.load(run).predict(target)
    assert {"rings", "unknown"} <= {row.label for row in expected}

    session = quiet_onnxruntime().InferenceSession(afield.export(run))
    labels = json.loads(session.get_modelmeta().custom_metadata_map["labels"])
    images = np.stack([Image.open(row.path) for row in expected])
    indices, confidences, _ = session.run(None, {"images": images})
    assert [labels[index] for index in indices] == [row.label for row in expected]
    assert confidences.tolist() == pytest.approx([row.confidence for row in expected], abs=1e-3)
    assert str(Path(afield.__file__).parent).encode() not in (run.path / "model.onnx").read_bytes()


def test_the_example_in_the_docs_needs_no_torch(trained, domains, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    assert cli("export", trained, "--out", "model.onnx").out == "model.onnx\n"
    Image.open(domains / "day/rings/002.png").resize((300, 200)).save("photo.jpg")
    page = (Path(__file__).parents[1] / "docs/ship.md").read_text("utf-8")
    example, names = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {}
    exec(example, names)
    (expected,) = afield.load(trained).predict("photo.jpg")
    assert names["labels"][names["label"][0]] == expected.label
    assert names["confidence"][0] == pytest.approx(expected.confidence, abs=1e-4)
    assert "torch" not in example


def test_a_file_that_answers_differently_is_not_written(trained, tmp_path, monkeypatch):
    convert = engine.to_onnx

    def of_another_model(network, model, *others):
        head = model.head._replace(bias=model.head.bias + np.float32([3, 0, 0]))
        return convert(network, model._replace(head=head), *others)

    monkeypatch.setattr(engine, "to_onnx", of_another_model)
    with pytest.raises(afield.RunError, match="other outputs"):
        afield.export(trained, out=tmp_path / "model.onnx")
    assert list(tmp_path.iterdir()) == []


def test_only_an_onnx_file_is_overwritten(trained):
    with pytest.raises(afield.UserError, match=r"ending in \.onnx"):
        afield.export(trained, out=trained / "model.json")


def test_int8_is_checked_on_the_runs_own_images(domains, trained, tmp_path, capsys, monkeypatch):
    torch.manual_seed(0)
    backbone = hugging_face("dinov2", tmp_path / "backbone")
    run = quick_train(domains / "day", tmp_path / "run", method="lda", backbone=backbone)
    file = afield.export(run, int8=True)
    assert "of 30 of the run's images" in capsys.readouterr().err
    assert b"MatMulInteger" in file.read_bytes()
    with pytest.raises(afield.UserError, match="in int8, as it was exported"):
        afield.load(file, precision="fp32")
    found = afield.load(file, precision="int8").predict(domains / "day")
    expected = afield.load(run).predict(domains / "day")
    assert sum(a.label == b.label for a, b in zip(found, expected, strict=True)) >= 29
    monkeypatch.setattr("afield._encoders.int8._LEAST_AGREEMENT", 1.1)
    with pytest.raises(afield.RunError, match="nothing was written"):
        afield.export(run, out=tmp_path / "other.onnx", int8=True)
    assert not (tmp_path / "other.onnx").exists()


def test_a_file_with_no_review_output_still_predicts(trained, domains, tmp_path):
    model = onnx.load(path := afield.export(trained, out=tmp_path / "model.onnx"))
    expected = afield.load(path).predict(domains / "night")
    (hidden,) = (entry for entry in model.metadata_props if entry.key == "review")
    model.metadata_props.remove(hidden)
    onnx.save(model, path)
    found = afield.load(path).predict(domains / "night")
    assert [(p.label, p.confidence) for p in found] == [(p.label, p.confidence) for p in expected]
