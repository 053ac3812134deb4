"""Tags and numbers, as tables and arrays really hold them."""

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st

import afield
from afield._dataset.roles import DataConfig
from afield._labels.reading import read_table
from afield._readers.notebook.in_memory import as_paths
from afield._readers.records import Columns
from afield._tasks.regression.reading import Numbers, spelt
from afield._tasks.table import TASKS
from shades import FROZEN, write_table
from support import picture

WANTED = ["rust", "rust;scab", "none", "scab"]


@pytest.fixture
def table(tmp_path):
    def write(header, *rows, name="labels.csv"):
        for n in range(len(rows)):
            picture("rings", seed=n).save(tmp_path / f"{n}.png")
        cells = (row if isinstance(row, tuple) else (row,) for row in rows)
        lines = [(f"{n}.png", *row) for n, row in enumerate(cells)]
        return str(write_table(tmp_path / name, lines, ("path", *header.split())))

    return write


def labels(task, path, **options):
    roles = TASKS[task].read_roles(DataConfig(sources=[path], **options))
    every = sorted([*roles.sources, *roles.unlabeled], key=lambda record: record.path)
    return [record.label for record in every]


@pytest.mark.parametrize(
    "both",
    ["rust;scab", "scab | rust", "rust, scab", "Rust;SCAB;", "rust scab", "['scab', 'rust']"],
)
def test_any_way_to_join_tags(table, both):
    assert labels("multilabel", table("tags", "rust", both, "", "scab", "scab"))[:4] == WANTED


@pytest.mark.parametrize(
    ("yes", "no"), [(1, 0), ("TRUE", "false"), ("WAHR", "FALSCH"), ("x", ""), (1.0, -1)]
)
def test_a_column_for_each_tag(table, yes, no):
    rows = (yes, no), (yes, yes), (no, no), (no, yes)
    assert labels("multilabel", table("rust scab", *rows)) == WANTED


def test_uncertain_and_missing_cells_are_kept_apart_from_no(table):
    path = table("rust scab", (1, -1), (0, ""), ("NaN", 1), ("?", -1), (0, 0))
    assert labels("multilabel", path) == ["rust;scab?", "scab?", "rust?;scab", None, "none"]
    truths = TASKS["multilabel"].scheme.truths(["rust;scab?", None, "none"], ["rust", "scab"])
    np.testing.assert_array_equal(truths, [[1, np.nan], [np.nan, np.nan], [0, 0]])


def test_a_comma_stays_in_a_name_beside_a_plainer_sign(table):
    assert labels("multilabel", table("tags", "a, b;c", "c")) == ["a, b;c", "c"]


def test_a_row_for_each_tag_and_chosen_tags(table, tmp_path):
    table("tags", "", "")
    rows = [("0.png", "rust"), ("1.png", "scab"), ("0.png", "mould"), ("1.png", "rust")]
    path = str(write_table(tmp_path / "long.csv", rows))
    assert labels("multilabel", path) == ["mould;rust", "rust;scab"]
    assert labels("multilabel", path, classes=["scab"]) == ["none", "scab"]


def test_an_empty_cell_is_unanswered_only_in_a_list_to_fill(table):
    def read(*cells, name):
        path, columns = table("label", *cells, name=name), Columns(kind=TASKS["multilabel"].labels)
        return [item.label for item in read_table(path, None, columns, ["rust"], {}).items]

    assert read("rust", "", name="to-label (1).csv") == ["rust", None]
    assert read("rust", "", "None", name="mine.csv") == ["rust", None, "none"]
    assert read("rust", "", name="mine.csv") == ["rust", "none"]
    with pytest.raises(afield.UserError, match="Did you mean 'rust'"):
        read("rust", "rsut", name="mine.csv")


@pytest.mark.parametrize(
    "cells",
    [
        ("1250.5", "-0.25", "", "3"),
        ("1250,5", "-0,25", "NA", "3"),
        ("1.250,5", "−0,25", "?", "3,000"),
        ("1,250.50 kg", "-.25 kg", "nan", "3 kg"),
        ("1 250,5", "-2.5e-1", "-", "3"),
    ],
)
def test_any_way_to_write_a_number(table, cells):
    assert labels("regression", table("weight", *cells)) == ["1250.5", "-0.25", None, "3"]


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (("1,250", "3"), "could be 1250 or 1.250"),
        (("2 kg", "300 g"), "Use one unit"),
        (("2", "3", "about 4"), "line 4: 'about 4' is not one number"),
        (("2", "1e30"), "over the limit"),
    ],
)
def test_a_number_that_is_in_doubt_gets_its_cause(table, cells, cause):
    with pytest.raises(afield.UserError, match=cause):
        labels("regression", table("weight", *cells))


@given(st.floats(-1e8, 1e8))
def test_a_number_reads_back_as_it_was_spelt(value):
    assert Numbers().typed(spelt(value), []) == spelt(value)


def test_arrays_and_frames(tmp_path):
    images = [picture("rings", seed=n) for n in range(4)]

    def read(task, data):
        (path,) = as_paths(data, tmp_path / task, "source")
        return [r.label for r in TASKS[task].read_roles(DataConfig(sources=[path])).sources]

    hot = np.array([[1, 0], [1, 1], [0, 0], [0, 1]])
    assert read("multilabel", (images, hot)) == ["0", "0;1", "none", "1"]
    assert read("multilabel", (images, [["rust"], ["scab", "rust"], [], ["scab"]])) == WANTED
    assert read("multilabel", (images, pandas.DataFrame(hot, columns=["rust", "scab"]))) == WANTED
    assert read("regression", (images, np.array([0.5, np.nan, 1.125, -2]))) == [
        "0.5",
        "1.125",
        "-2",
    ]


def test_only_labels_that_leave_no_doubt_choose_the_task(table, tmp_path, cli):
    def task(header, cells, out):
        return afield.train(table(header, *cells), out=tmp_path / out, **FROZEN).metrics["task"]

    assert task("tags", ["a", "a;b", "b"] * 6, "a") == "multilabel"
    assert "--task multilabel" in cli("check", tmp_path / "labels.csv").out
    assert task("weight", [f"{n}.5" for n in range(18)], "b") == "regression"
    with pytest.raises(afield.UserError, match=r"--task multilabel.*label_kind=classes"):
        task("label", ["a", "a, b", "b"] * 6, "c")


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("tag1 tag2", [("rust", ""), ("scab", "rust"), ("", ""), ("scab", "")]),
        ("label label2", [("rust", ""), ("rust", "scab"), ("-", ""), ("scab", "NaN")]),
        ("leaf seen", [("rust", 1), ("rust;scab", 0), ("no tags", 1), ("scab;", 0)]),
        ("labels", ["rust", "rust/scab", "", "scab"]),
        ("labels", ["rust;", "rust, scab", "", "scab"]),
    ],
)
def test_other_layouts_of_tags(table, header, rows):
    assert labels("multilabel", table(header, *rows)) == WANTED


@pytest.mark.parametrize("column", ["present", "Confidence"])
def test_a_row_for_each_image_and_tag_says_whether_it_applies(table, tmp_path, column):
    table("label", *WANTED)
    rows = [(f"{n}.png", t, int(t in own)) for n, own in enumerate(WANTED) for t in WANTED[::3]]
    path = write_table(tmp_path / "long.csv", rows, ("path", "label", column))
    assert labels("multilabel", str(path)) == WANTED


def test_odd_cells_cost_no_tag_in_silence(table):
    rows = [(n % 2, "unsure" if n < 3 else n % 2) for n in range(12)]
    with pytest.raises(afield.UserError, match="line 2: the tag 'scab' has 'unsure'"):
        labels("multilabel", table("rust scab", *rows))


def test_a_tag_with_no_column_in_one_source_is_uncertain_there(table, tmp_path):
    both = table("rust scab", (1, 0), (0, 1), (1, 1), name="both.csv")
    picture("rings", seed=9).save(tmp_path / "9.png")
    one = write_table(tmp_path / "one.csv", [("9.png", 1)], ("path", "rust"))
    roles = TASKS["multilabel"].read_roles(DataConfig(sources=[both, str(one)]))
    assert [own.label for own in roles.sources] == ["rust", "scab", "rust;scab", "rust;scab?"]


def later(task, path, outputs, **options):
    found = read_table(path, None, Columns(kind=TASKS[task].labels), outputs, {}, **options)
    return [item.label for item in found.items if item.label]


def test_a_begun_list_with_a_column_of_comments_has_unanswered_rows(table):
    path = table("label comment", ("rust", "clear"), *[("", "")] * 6)
    assert later("multilabel", path, ["rust", "scab"]) == ["rust"]


def test_a_misspelt_tag_is_not_scored_as_absent(table):
    tags = ["rust", "vegetation"]
    assert later("multilabel", table("tags", "rust;mould"), tags, to_score=True) == ["rust"]
    with pytest.raises(afield.UserError, match="vegitation"):
        later("multilabel", table("tags", "rust;vegitation"), tags, to_score=True)


def test_a_model_keeps_to_its_column_and_unit(table):
    path = table("size weight", ("3 mm", 7.5), ("4 mm", 8.5))
    outputs = TASKS["regression"].read_roles(DataConfig(sources=[path], label_column="size")).named
    assert later("regression", path, outputs) == ["3", "4"]
    with pytest.raises(afield.UserError, match="Use one unit"):
        later("regression", table("size", "3 cm"), outputs)
    with pytest.raises(afield.UserError, match="Use one unit"):
        Numbers().typed("3 cm", outputs)
    for ours, theirs in (("size [mm]", "size[cm]"), ("Size (mm)", "size(cm)")):
        with pytest.raises(afield.UserError, match="Use one unit"):
            later("regression", table(theirs, 3), [ours])
    assert later("regression", table("size(mm)", "3 mm"), ["size (mm)"]) == ["3"]
    with pytest.raises(afield.UserError, match="could be in any of"):
        later("regression", table("cells weight", (3, 7.5)), outputs)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["990", "1.100"], "could be 1100 or 1.100"),
        (["10%", "0.15"], "among percentages"),
        (["12", "-999"], "missing value"),
    ],
)
def test_numbers_that_hardly_mean_what_they_say(table, cells, cause):
    with pytest.raises(afield.UserError, match=cause):
        labels("regression", table("value", *cells))
