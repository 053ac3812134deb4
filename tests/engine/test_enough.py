"""With very many sources, the run stops where more no longer help."""

import json

import pytest

from afield._pipeline import enough
from afield._torch_engine.engine import TorchEncoder
from support import quick_train, write_domain


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    folder = write_domain(tmp_path_factory.mktemp("many") / "day", count=150)
    return write_domain(folder, ["slant"], count=6)


@pytest.fixture(autouse=True)
def _few_are_many(monkeypatch):
    for name, value in {"_FIRST_SAMPLE": 80, "_JUDGES": 40, "_A_CLASS": 10}.items():
        monkeypatch.setattr(enough, name, value)


def used(many, out, **settings):
    run = quick_train(many, out, method="lda", settings={"lda.views": 0, **settings})
    images = json.loads((run.path / "images.json").read_text())
    return run, [item[2] for item in images["train"] + images["validation"]]


def test_the_rest_are_never_encoded_and_a_rare_class_stays_whole(many, tmp_path, monkeypatch):
    seen, encode = [], TorchEncoder.encode_part

    def counting(self, pixels, steady):
        seen.extend(pixels if steady else ())
        return encode(self, pixels, steady)

    monkeypatch.setattr(TorchEncoder, "encode_part", counting)
    run, labels = used(many, tmp_path / "run")
    assert len(seen) == len(labels) < 230 and labels.count("slant") == 6
    assert f"uses {len(labels)} of the 456 source images" in " ".join(run.metrics["notes"])
    assert len(used(many, tmp_path / "all", **{"data.use_all": True})[1]) == 456


def test_all_are_used_while_more_still_help(many, tmp_path, monkeypatch):
    monkeypatch.setattr(enough, "_WORTHWHILE", -1)
    run, labels = used(many, tmp_path / "run")
    assert len(labels) == 456 and "uses" not in " ".join(run.metrics["notes"])
