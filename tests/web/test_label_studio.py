import json
from xml.etree import ElementTree

import pytest

import afield
import shades
from afield._store.labels import read_labels_file
from support import quick_train, write_domain, write_flat


def annotated(task, number, label, kind):
    """As Label Studio exports it."""
    value = {"number": float(label)} if kind == "regression" else {"choices": label.split(";")}
    result = {"from_name": "label", "to_name": "image", "type": next(iter(value)), "value": value}
    return task | {"id": number, "annotations": [{"completed_by": 1, "result": [result]}]}


@pytest.mark.parametrize("kind", ["classify", "multilabel", "regression"])
def test_an_export_comes_back_knowing_how_it_was_drawn(kind, tmp_path, cli):
    if kind == "classify":
        source, truths = write_domain(tmp_path / "day"), write_flat(tmp_path / "the site", count=70)
        run = quick_train(source, tmp_path / "run", target=tmp_path / "the site", method="lda")
    else:
        run, truths, _ = shades.trained(tmp_path, kind)
    file = tmp_path / "tasks.json"
    assert cli("label", run.path, "--label-studio", file).status == 0
    assert "exists" in cli("label", run.path, "--label-studio", file).err
    tasks = json.loads(file.read_text())
    assert len({task["data"]["image"] for task in tasks}) == len(tasks) > 60
    assert all(("predictions" in own) == (own["data"]["afield_drawn"] == "chosen") for own in tasks)
    (control,) = ElementTree.parse(tmp_path / "tasks.xml").findall("*[@name='label']")
    assert control.tag == ("Number" if kind == "regression" else "Choices")

    done = [
        annotated(own, n, truths[own["data"]["path"]], kind) for n, own in enumerate(tasks[:30])
    ]
    (export := tmp_path / "export.json").write_text(json.dumps([*tasks[30:], *done][::-1]))
    taught = afield.adapt(run, labels=export, out=tmp_path / "taught")
    labels = read_labels_file(taught.path / "label-store.json").labels
    drawn = {task["data"]["path"]: task["data"]["afield_drawn"] for task in tasks[:30]}
    assert {own.path: (own.label, own.drawn) for own in labels} == {
        path: (truths[path].removesuffix(".0"), how) for path, how in drawn.items()
    }
    assert taught.metrics["measured"]["images"] == 15
