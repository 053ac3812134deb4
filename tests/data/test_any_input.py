"""Whatever the readers are given, they answer with records or with a message."""

import contextlib
import os
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afield import UserError
from afield._data.check import check_data
from afield._data.reading import read_path, unify_classes
from afield._data.roles import DataConfig, read_roles

IMAGES = ["1.png", "a/1.png", "a/2.png", "b/1.png"]
ODD = st.text(st.sampled_from(list(' \t\r\n,;"#./\\-+_01aAé\u0301\ufeff\u2028\x85²٣')), max_size=4)
CELLS = st.sampled_from(["", "0", "1", "01", "-1", "1.0", "9" * 30, "a", "A", "b", "path"]) | ODD
PATHS = st.sampled_from([*IMAGES, *IMAGES, "./a/1.png", "a\\1.png", "a//1.png", "c.png", "/"])
ROWS = st.lists(st.tuples(PATHS, st.lists(CELLS, max_size=2)), max_size=5)
HEADERS = st.sampled_from([[], ["path"], ["path", "label"], ["Path", "label", "domain"]])
TABLES = st.builds(
    lambda header, rows, between: "\n".join(
        between.join(row) for row in (header, *([path, *cells] for path, cells in rows))
    ).encode(),
    HEADERS,
    ROWS,
    st.sampled_from(" ,;\t"),
)
NAMES = st.sampled_from(["a", "b", "A", "x", "train", "val", "test", "images", "_", ".a", "2.png"])
FOLDERS = st.lists(NAMES, max_size=4).map(lambda names: Path(*names))
LAYOUTS = st.sampled_from(["auto", "classes", "domains"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("any")
    for name in IMAGES:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    return folder


@contextlib.contextmanager
def or_a_message(naming):
    try:
        yield
    except UserError as error:
        assert str(naming) in str(error)


@settings(max_examples=250)
@given(TABLES | st.binary() | st.text().map(str.encode), st.sampled_from(["l.txt", "t.csv"]))
def test_any_list_or_table(folder, content, name):
    (folder / name).write_bytes(content)
    with or_a_message(naming=name):
        reading = read_path(str(folder / name))
        unify_classes([reading])
        assert any(os.path.isfile(record.path) for record in reading.records)
        assert all(record.label != "" and record.domain for record in reading.records)


@settings(max_examples=100)
@given(st.lists(FOLDERS, max_size=7), st.lists(st.tuples(FOLDERS, FOLDERS), max_size=2), LAYOUTS)
def test_any_tree(folders, links, layout):
    with tempfile.TemporaryDirectory() as root:
        for place in folders:
            with contextlib.suppress(OSError):
                (root / place).mkdir(parents=True, exist_ok=True)
                (root / place / "1.png").touch()
        for place, target in links:
            with contextlib.suppress(OSError):
                (root / place / "link").symlink_to(root / target)
        with or_a_message(naming=root):
            reading = read_path(root, layout=layout)
            paths = [record.path for record in reading.records]
            everything = {record.path for record in read_path(root, labels=False).records}
            assert len(set(paths)) == len(paths)
            assert set(paths) == everything or any("left out" in note for note in reading.notes)
            assert all(r.label in (None, *Path(r.path).parts) for r in reading.records)
            assert set(check_data([root], None, layout)["unreadable"]) == set(paths)
        with contextlib.suppress(UserError):
            held = [os.path.join(root, "a")]
            roles = read_roles(DataConfig(sources=[root], test=held, layout=layout))
            tested = {os.path.realpath(record.path) for record in roles.test}
            assert tested.isdisjoint(os.path.realpath(record.path) for record in roles.sources)
