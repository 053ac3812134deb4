import shutil

import pytest

from afield._engine.feature_cache import cache_folder
from afield._model.inference import Embedder
from support import quick_train, weights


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


def test_damaged_entries_are_rebuilt(domains, tmp_path, embedded):
    first = quick_train(domains / "day", tmp_path / "a", freeze=True)
    empty, short, swapped, other, *_ = cache_folder().glob("features/*/*")
    empty.write_bytes(b"")
    short.write_bytes(short.read_bytes()[:-9])
    shutil.copy(other, swapped)
    assert weights(quick_train(domains / "day", tmp_path / "b", freeze=True)) == weights(first)
    assert sum(embedded) == 33
