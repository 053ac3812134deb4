import shutil

import pytest

import afield
from afield._features.cache import cache_folder
from afield._features.embedder import Embedder
from support import hugging_face, quick_train, weights


@pytest.fixture
def embedded(monkeypatch):
    """The size of each batch that goes through a backbone."""
    sizes, call = [], Embedder.__call__
    monkeypatch.setattr(Embedder, "__call__", lambda self, x: sizes.append(len(x)) or call(self, x))
    return sizes


def test_features_are_computed_once_for_the_same_content(domains, tmp_path, embedded):
    first = quick_train(domains / "day", tmp_path / "a", freeze=True)
    assert sum(embedded) == 30
    moved = shutil.copytree(domains / "day", tmp_path / "elsewhere")
    assert weights(quick_train(moved, tmp_path / "b", freeze=True)) == weights(first)
    assert sum(embedded) == 30


@pytest.mark.parametrize("change", [{"image_size": 20}, {"seed": 1}, {"precision": "bf16"}])
def test_another_backbone_or_preprocessing_has_features_of_its_own(
    domains, tmp_path, embedded, change
):
    quick_train(domains / "day", tmp_path / "a", freeze=True, precision="fp32")
    quick_train(domains / "day", tmp_path / "b", freeze=True, **{"precision": "fp32", **change})
    assert sum(embedded) == 60


@pytest.mark.parametrize("kind", ["digits", "dinov2"])
def test_predict_reads_what_train_computed_and_adds_nothing(
    domains, tmp_path, embedded, monkeypatch, kind
):
    backbone = kind if kind == "digits" else hugging_face(kind, tmp_path / "backbone")
    run = quick_train(domains / "day", tmp_path / "run", freeze=True, backbone=backbone)
    entries = sorted(cache_folder().rglob("*"))
    images = [domains / "day", domains / "dusk/rings", domains / "day/rings"]
    from_cache = afield.load(run).predict(images)
    assert sum(embedded) == 30 + 10
    assert sorted(cache_folder().rglob("*")) == entries
    monkeypatch.setenv("AFIELD_CACHE", str(tmp_path / "none"))
    computed = afield.load(run).predict(images)
    assert [row.label for row in computed] == [row.label for row in from_cache]
    expected = pytest.approx([row.confidence for row in from_cache], abs=1e-5)
    assert [row.confidence for row in computed] == expected
    assert sum(embedded) == 40 + 50


def test_views_are_cached_too(domains, tmp_path, embedded):
    options = {"method": "lda", "settings": {"lda.views": 20}}
    first = quick_train(domains / "day", tmp_path / "a", **options)
    assert weights(quick_train(domains / "day", tmp_path / "b", **options)) == weights(first)
    assert sum(embedded) == 30 + 20


def test_damaged_entries_are_rebuilt(domains, tmp_path, embedded):
    first = quick_train(domains / "day", tmp_path / "a", freeze=True)
    empty, short, swapped, other, *_ = cache_folder().glob("features/*/*")
    empty.write_bytes(b"")
    short.write_bytes(short.read_bytes()[:-9])
    shutil.copy(other, swapped)
    assert weights(quick_train(domains / "day", tmp_path / "b", freeze=True)) == weights(first)
    assert sum(embedded) == 33
