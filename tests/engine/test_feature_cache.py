import contextlib
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path, PureWindowsPath

import pytest
from permissions import unprivileged

import afield
from afield._encoders.cache import cache_file
from afield._encoders.row_cache import RowCache
from afield._torch_engine import engine
from support import hugging_face, quick_train, weights, without_the_plain


@pytest.fixture
def embedded(monkeypatch):
    """The size of each batch of the user's images that goes through a backbone."""
    sizes, embed = without_the_plain(monkeypatch), engine.embed
    monkeypatch.setattr(
        engine, "embed", lambda *given: sizes.append(len(given[2])) or embed(*given)
    )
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
    content = cache_file().read_bytes()
    images = [domains / "day", domains / "dusk/rings", domains / "day/rings"]
    from_cache = afield.load(run).predict(images)
    assert sum(embedded) == 30 + 10
    assert cache_file().read_bytes() == content
    monkeypatch.setenv("AFIELD_CACHE", str(tmp_path / "none"))
    computed = afield.load(run).predict(images)
    assert [row.label for row in computed] == [row.label for row in from_cache]
    expected = pytest.approx([row.confidence for row in from_cache], abs=1e-5)
    assert [row.confidence for row in computed] == expected
    assert sum(embedded) == 40 + 50


def test_augmentations_are_cached_too(domains, tmp_path, embedded):
    options = {"method": "lda", "settings": {"lda.views": 20}}
    first = quick_train(domains / "day", tmp_path / "a", **options)
    assert weights(quick_train(domains / "day", tmp_path / "b", **options)) == weights(first)
    assert sum(embedded) == 30 + 20


def test_damaged_entries_are_rebuilt(domains, tmp_path, embedded):
    first = quick_train(domains / "day", tmp_path / "a", freeze=True)
    with contextlib.closing(sqlite3.connect(cache_file())) as store, store:
        for age, row in enumerate(
            ("NULL", "substr(row, 9)", "(SELECT max(row) FROM rows) || 1"), 1
        ):
            store.execute(f"UPDATE rows SET row = {row} WHERE age = {age}")
    assert weights(quick_train(domains / "day", tmp_path / "b", freeze=True)) == weights(first)
    assert sum(embedded) == 33


def test_a_damaged_file_is_started_again(domains, tmp_path, embedded):
    first = quick_train(domains / "day", tmp_path / "a", freeze=True)
    cache_file().write_bytes(b"no database" * 1000)
    for name in "bc":
        assert weights(quick_train(domains / "day", tmp_path / name, freeze=True)) == weights(first)
    assert sum(embedded) == 60


def test_a_run_does_without_a_cache_that_it_cannot_write(domains, tmp_path, monkeypatch):
    (tmp_path / "a file").touch()
    monkeypatch.setenv("AFIELD_CACHE", str(tmp_path / "a file/cache"))
    assert quick_train(domains / "day", tmp_path / "run", method="lda").metrics["accuracy"] == 1


def test_the_oldest_rows_make_room(tmp_path, monkeypatch):
    monkeypatch.setenv("AFIELD_CACHE_GB", str(2**-10))
    cache = RowCache(file := tmp_path / "rows", writes=True)
    for start in range(0, 3000, 50):
        cache.write({f"{n}": bytes(1000) for n in range(start, start + 50)})
        assert file.stat().st_size <= 2**20
    held = [n for n in range(3000) if cache.read(f"{n}")]
    assert len(held) > 600 and held == list(range(3000 - len(held), 3000))


FILL = """
import pathlib, sys
from afield._encoders import row_cache as module
module._WAIT_SECONDS = 600
cache = module.RowCache(pathlib.Path(sys.argv[1]), writes=True)
for n in range(200):
    cache.write({f"{sys.argv[2]} {n}": bytes([n]) * 999, f"both {n}": b"shared"})
"""


def test_processes_that_write_at_once_lose_nothing(tmp_path):
    jobs = [subprocess.Popen([sys.executable, "-c", FILL, tmp_path / "rows", n]) for n in "abc"]
    assert [job.wait(600) for job in jobs] == [0, 0, 0]
    cache = RowCache(tmp_path / "rows", writes=False)
    assert all(cache.read(f"{name} {n}") == bytes([n]) * 999 for name in "abc" for n in range(200))


@pytest.mark.skipif(sys.platform != "linux", reason="counts descriptors in /proc")
@pytest.mark.parametrize("locked", ["file", "folder"])
def test_a_read_only_cache_is_read_and_leaks_nothing(domains, tmp_path, embedded, caplog, locked):
    quick_train(domains / "day", tmp_path / "a", freeze=True)
    content, descriptors = cache_file().read_bytes(), len(os.listdir("/proc/self/fd"))
    (cache_file() if locked == "file" else cache_file().parent).chmod(0o555)
    with unprivileged():
        cache = RowCache(cache_file(), writes=True)
        for n in range(50):
            cache.write({f"{n}": b"row"})
            assert cache.read(f"{n}") is None
        assert len(os.listdir("/proc/self/fd")) <= descriptors + 1
        run = quick_train([domains / "day", domains / "dusk"], tmp_path / "b", freeze=True)
    assert sum(embedded) == 30 + 30 and not run.metrics["skipped"]
    assert cache_file().read_bytes() == content
    assert caplog.text.count("the feature cache") == 1


@pytest.mark.skipif(sys.platform != "linux", reason="gives up root's rights as Linux does")
@pytest.mark.parametrize("trouble", ["unreadable", "absent", "damaged"])
def test_a_cache_of_no_use_in_a_read_only_folder_gets_one_warning(tmp_path, caplog, trouble):
    file = tmp_path / "rows"
    if trouble != "absent":
        file.write_bytes(b"no database" * 1000)
        file.chmod(0o444 if trouble == "damaged" else 0)
    tmp_path.chmod(0o555)
    descriptors, cache = len(os.listdir("/proc/self/fd")), RowCache(file, writes=True)
    with unprivileged():
        for _ in range(50):
            cache.write({"key": b"row"})
            assert cache.read("key") is None
    assert len(os.listdir("/proc/self/fd")) <= descriptors + 1
    assert caplog.text.count("the feature cache") == 1


@pytest.mark.parametrize(("lock", "computed"), [("EXCLUSIVE", 60), ("IMMEDIATE", 30)])
def test_a_locked_cache_is_waited_for_once(
    domains, tmp_path, embedded, caplog, monkeypatch, lock, computed
):
    quick_train(domains / "day", tmp_path / "a", freeze=True)
    waits, connect = [], sqlite3.connect

    class Watched(sqlite3.Connection):
        """Notes how long each statement that met the lock was willing to wait."""

        def watched(self, call, *arguments):
            try:
                return call(*arguments)
            except sqlite3.OperationalError:
                waits.append(super().execute("PRAGMA busy_timeout").fetchone()[0])
                raise

        def execute(self, *arguments):
            return self.watched(super().execute, *arguments)

        def executescript(self, *arguments):
            return self.watched(super().executescript, *arguments)

    monkeypatch.setattr("afield._encoders.row_cache._WAIT_SECONDS", 0.01)
    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: connect(*a, **k, factory=Watched))
    with contextlib.closing(connect(cache_file())) as other:
        other.execute(f"BEGIN {lock}")
        run = quick_train([domains / "day", domains / "dusk"], tmp_path / "b", freeze=True)
        assert sum(embedded) == 30 + computed
        assert len(afield.load(run).predict(domains / "day")) == 30
    assert waits[0] == 10 and set(waits[1:]) == {0}
    assert caplog.text.count("database is locked") == 1


@pytest.mark.skipif(sys.platform != "linux", reason="where //tmp is /tmp")
def test_a_path_that_names_a_server_holds_a_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "as_uri", lambda path: PureWindowsPath(str(path)).as_uri())
    file = Path(f"/{tmp_path}/50% #1?/rows")
    assert PureWindowsPath(str(file)).drive.startswith("\\\\")
    RowCache(file, writes=True).write({"key": b"row"})
    assert RowCache(file, writes=False).read("key") == b"row"
