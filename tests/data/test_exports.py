"""Label files as tools and competitions export them."""

import csv
import io
import json
import os
from collections import Counter
from pathlib import Path

import pandas
import pytest
from PIL import Image

from afield import UserError
from afield._dataset.roles import DataConfig, read_roles
from afield._readers.reading import read_path
from afield._readers.records import Columns
from afield._store.label_files import write_labels


def table(path, *rows):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("\n".join(rows) + "\n", encoding="utf-8")


def roles_of(*sources, **settings):
    """How many images each use and class has."""
    roles = read_roles(DataConfig(sources=list(sources), **settings))
    found = Counter((record.split or "train", record.label) for record in roles.sources)
    found += Counter(("test", record.label) for record in roles.test)
    return {**found, **({"unlabelled": len(roles.unlabeled)} if roles.unlabeled else {})}


@pytest.mark.parametrize("image", ["image", "file_name", "Filename", "ImageId", "image_id", "id"])
@pytest.mark.parametrize("label", ["class", "Category", "diagnosis", "target", "choice"])
def test_usual_column_names_are_read_and_named(write, read, image, label):
    write("1.png", "2.png")
    table("t.csv", f"width,{label},{image}", "5,cat,1.png", "5,dog,2.png")
    assert read("t.csv") == [("1.png", "cat", "t"), ("2.png", "dog", "t")]
    assert f"images in '{image}', labels in '{label}'" in read_path("t.csv").layout


def test_a_table_needs_no_header(write, read):
    write("1.png", "2.png")
    table("t.csv", "1.png,cat", "2.png,dog")
    assert read("t.csv") == [("1.png", "cat", "t"), ("2.png", "dog", "t")]


def test_two_columns_that_fit_are_both_named_and_an_option_chooses(write, read):
    write("1.png", "2.png", "3.png")
    table("t.csv", "image,class,category", "1.png,cat,pet", "2.png,dog,pet", "3.png,fox,wild")
    with pytest.raises(UserError, match=r"'class', 'category'.*--label-column"):
        read("t.csv")
    found = read("t.csv", columns=Columns(label="category"))
    assert [label for _, label, _ in found] == ["pet", "pet", "wild"]
    with pytest.raises(UserError, match="Did you mean 'category'"):
        read("t.csv", columns=Columns(label="categry"))


@pytest.mark.parametrize("named", ["set", "set/train.csv"])
def test_ids_find_their_images_beside_the_table(write, named):
    write(*(f"set/train_images/{n}f.png" for n in range(4)), "set/test_images/9f.png")
    table("set/train.csv", "ImageId,Class", *(f"{n}f,{n % 2}" for n in range(4)))
    table("set/sample_submission.csv", "ImageId,Class", "9f,0")
    rest = {"unlabelled": 1} if named == "set" else {}
    assert roles_of(named) == {("train", "0"): 2, ("train", "1"): 2, **rest}


@pytest.mark.parametrize("names", [("train", "test1"), ("train_images", "test_images")])
def test_splits_are_never_classes(write, names):
    write(*(f"set/{name}/{n}.png" for name in names for n in range(3)))
    with pytest.raises(UserError, match="has no labels"):
        roles_of("set")


def test_labels_in_file_names_are_pointed_out_and_read(write, cli):
    write(*(f"set/train/{kind}.{n}.jpg" for kind in ("cat", "dog") for n in range(3)))
    write("set/test1/1.jpg")
    assert "--layout names" in cli("check", "set").out
    with pytest.raises(UserError, match="--layout names"):
        roles_of("set")
    assert roles_of("set", layout="names") == {("train", "cat"): 3, ("train", "dog"): 3}


@pytest.mark.parametrize("name", ["metadata.csv", "metadata.jsonl", "_classes.csv"])
def test_a_folder_with_its_own_label_files_keeps_its_splits(write, name):
    rows = {
        "metadata.csv": ["file_name,label", "0.png,early", "1.png,late"],
        "metadata.jsonl": [
            json.dumps({"label": label, "file_name": f"{n}.png"})
            for n, label in enumerate(("early", "late"))
        ],
        "_classes.csv": ["filename, early, late", "0.png, 1, 0", "1.png, 0, 1"],
    }[name]
    for split in ("train", "valid", "test"):
        write(f"set/{split}/0.png", f"set/{split}/1.png")
        table(f"set/{split}/{name}", *rows)
    uses = ("train", "validation", "test")
    assert roles_of("set") == {(use, label): 1 for use in uses for label in ("early", "late")}


def test_rows_with_no_label_or_several_are_named(write):
    write(*(f"set/{n}.png" for n in range(4)))
    table("set/_classes.csv", "filename,a,b", "0.png,1,0", "1.png,0,1", "2.png,1,1", "3.png,0,0")
    reading = read_path("set")
    assert [record.label for record in reading.records] == ["a", "b", None, None]
    assert "several labels count as unlabelled (1): 2.png" in reading.notes[0]
    assert "no label count as unlabelled (1): 3.png" in reading.notes[1]


def test_a_spoilt_cell_does_not_cost_a_class(write):
    write(*(f"{n}.png" for n in range(3)))
    table("t.csv", "filename,a,b,c", "0.png,1,0,0", "1.png,0,1,#DIV/0!", "2.png,0,0,1")
    with pytest.raises(UserError, match="line 3: the class 'c' has '#DIV/0!'"):
        read_path("t.csv")


@pytest.mark.parametrize(
    "start", ["/data/upload/3/0a1b2c3d-", "C:\\Users\\me\\photos\\", "s3://bucket/photos/"]
)
def test_a_labelling_tools_paths_are_found_by_their_tails(write, read, start):
    write("photos/a.png", "photos/b.png")
    labels = {"a.png": "cat", "b.png": "dog"}
    tasks = [
        {
            "data": {"image": start + name},
            "annotations": [{"result": [{"from_name": "choice", "value": {"choices": [label]}}]}],
        }
        for name, label in labels.items()
    ]
    table("export.json", json.dumps(tasks))
    table("export.csv", "annotator,choice,image", *(f"1,{v},{start}{k}" for k, v in labels.items()))
    expected = [("photos/a.png", "cat", "export"), ("photos/b.png", "dog", "export")]
    assert read("export.json") == read("export.csv") == expected


def test_two_labels_for_one_image_are_named(write):
    write("a.png")
    table("t.csv", "image,choice,annotator", "a.png,cat,1", "a.png,dog,2")
    assert "a.png (cat and dog)" in read_path("t.csv").notes[0]


def test_test_rows_are_never_trained_on(write):
    write(*(f"{n}.png" for n in range(6)))
    uses = ("train", "val", "test")
    rows = [f"{n}.png,{'ab'[n % 2]}" for n in range(6)]
    table("all/t.csv", "path,label,split", *(f"../{r},{uses[n // 2]}" for n, r in enumerate(rows)))
    for n, use in enumerate(uses):
        table(f"{use}.csv", "path,label", *rows[2 * n : 2 * n + 2])
    expected = {(use, label): 1 for use in ("train", "validation", "test") for label in "ab"}
    assert roles_of("all/t.csv") == roles_of("train.csv", "val.csv", "test.csv") == expected
    assert roles_of("train.csv", validation_sets=["val.csv"], test=["test.csv"]) == expected


def test_spellings_of_one_number_are_one_class(write):
    write("a/1/x.png", "a/2/x.png", "b/00001/x.png", "b/00002/x.png", "1.png", "2.png", "3.png")
    table("t.csv", ",path,label", "0,1.png,1.0", "1,2.png,2.0", "2,3.png,")
    assert roles_of("a", "b", "t.csv") == {("train", "1"): 3, ("train", "2"): 3, "unlabelled": 1}
    table("both.csv", "path,label", "1.png,1", "2.png,01")
    assert set(roles_of("both.csv")) == {("train", "1"), ("train", "01")}


@pytest.mark.parametrize("label", ["-1", "null"])
def test_a_label_that_may_mean_none_gets_a_note(write, label):
    write("1.png", "2.png")
    table("t.csv", "path,label", "1.png,cat", f"2.png,{label}")
    assert "may mean unlabelled" in read_path("t.csv").notes[0]


@pytest.mark.parametrize("label", ["#N/A", "#REF!", "<NA>"])
def test_a_spreadsheets_error_is_no_class(write, label):
    write("1.png", "2.png")
    table("t.csv", "path,label", "1.png,cat", f"2.png,{label}")
    assert [record.label for record in read_path("t.csv").records] == ["cat", None]


def test_parquet_holds_its_images_and_its_class_names(write):
    import pyarrow.parquet

    def png(shade):
        Image.new("L", (3, 3), shade).save(content := io.BytesIO(), "PNG")
        return {"bytes": content.getvalue(), "path": None}

    about = {"info": {"features": {"label": {"names": ["dark", "light"]}}}}
    columns = {"image": [png(0), png(255)], "label": [0, 1]}
    os.makedirs("set/data")
    pyarrow.parquet.write_table(
        pyarrow.table(columns, metadata={"huggingface": json.dumps(about)}),
        "set/data/train-00000-of-00001.parquet",
    )
    found = {r.label: Image.open(r.path).getpixel((0, 0)) for r in read_path("set").records}
    assert found == {"dark": 0, "light": 255}


def test_a_table_reads_the_same_in_every_format(write, read):
    write("1.png", "2.png")
    frame = pandas.DataFrame({"file": ["1.png", "2.png"], "label": ["007", "NA"]})
    frame.to_csv("t.csv")
    frame.to_json("t.json")
    frame.to_json("t.jsonl", orient="records", lines=True)
    frame.to_parquet("t.parquet")
    for suffix in ("csv", "json", "jsonl", "parquet"):
        assert read(f"t.{suffix}") == [("1.png", "007", "t"), ("2.png", "NA", "t")]


@pytest.mark.parametrize("name", ["a\\b.png", "a\rb.png", "a\nb.png", 'a,"b.png', "=1+1.png"])
def test_afields_own_tables_read_back(write, tmp_path, name):
    write(name)
    write_labels(tmp_path / "t.csv", [(str(tmp_path / name), "=SUM(A1)")])
    with open("t.csv", newline="") as file:
        assert list(csv.reader(file))[1][1] == "'=SUM(A1)"
    assert read_path("t.csv").records[0][:2] == (str(tmp_path / name), "=SUM(A1)")


def test_a_pattern_is_expanded_where_no_shell_does_it(write, trained, cli):
    write("a[1]/1.png", "a[1]/2.png", "a[1]/3.jpg")
    assert len(cli("predict", trained, "a[1]/*.png").out.splitlines()) == 3


def test_paths_on_two_drives_are_two_domains(monkeypatch):
    import ntpath

    from afield._readers import reading
    from afield._readers.records import Reading, Record

    monkeypatch.setattr(reading.os, "path", ntpath)
    monkeypatch.setattr(ntpath, "isdir", lambda path: True)
    both = [Reading(f"{d}:\\photos", "", [Record("1.png", "a", "photos")]) for d in "CD"]
    reading.separate_domains(both)
    monkeypatch.undo()
    assert [own.records[0].domain for own in both] == ["C:\\photos", "D:\\photos"]
