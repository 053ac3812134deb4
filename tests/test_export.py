import json
import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import afield
from afield import _export
from support import CLASSES, quick_train, write_domain


@pytest.mark.parametrize(
    "options",
    [
        {"open_set": True, "steps": 60},
        {"method": "prototypes"},
        {"method": "lda", "open_set": True, "settings": {"open_set.reject": 0.5}},
    ],
    ids=["threshold", "unknown output", "adapted"],
)
def test_onnx_answers_as_predict_does(domains, tmp_path, options):
    target = write_domain(tmp_path / "day", [*CLASSES, "slant"])
    run = quick_train(domains, tmp_path / "run", target=target, **options)
    expected = afield.load(run).predict(target)
    assert {"rings", "unknown"} <= {row.label for row in expected}

    session = onnxruntime.InferenceSession(afield.export(run))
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
    page = (Path(__file__).parents[1] / "docs/export.md").read_text("utf-8")
    example, names = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {}
    exec(example, names)
    (expected,) = afield.load(trained).predict("photo.jpg")
    assert names["labels"][names["label"][0]] == expected.label
    assert names["confidence"][0] == pytest.approx(expected.confidence, abs=1e-4)
    assert "torch" not in example


def test_a_file_that_answers_differently_is_not_written(trained, tmp_path, monkeypatch):
    convert = _export._convert

    def then_change_the_model(model):
        content = convert(model)
        model.network.head[-1].bias[0] += 3
        return content

    monkeypatch.setattr(_export, "_convert", then_change_the_model)
    with pytest.raises(afield.RunError, match="other answers"):
        afield.export(trained, out=tmp_path / "model.onnx")
    assert list(tmp_path.iterdir()) == []


def test_only_an_onnx_file_is_overwritten(trained):
    with pytest.raises(afield.UserError, match=r"ending in \.onnx"):
        afield.export(trained, out=trained / "model.json")
