import csv
import io
import os
import shutil
from pathlib import Path

import pytest

import afield
from afield._cli.predictions import write_predictions
from afield._tasks.classification.model import Classifier
from support import picture

HEADER = ["path", "label", "confidence", "error", "review"]


@pytest.fixture(autouse=True)
def _fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def parsed(text):
    return list(csv.reader(io.StringIO(text, newline="")))


def written(path, label, file=None):
    file = file or io.BytesIO()
    write_predictions([afield.Prediction(path, label, 0.5)], 1, file, Classifier(None), False)
    return parsed(file.getvalue().decode())[1][:4]


def test_each_image_has_its_row_in_order(cli, trained):
    picture("down").save("b, 猫.png")
    picture("rings").save("a.png")
    Path("empty.jpg").touch()
    Path("page.jpg").write_text("<html>")
    Path("cut.png").write_bytes(Path("a.png").read_bytes()[:200])
    Path("l.txt").write_text("gone.png\ncut.png\na.png\n")
    result = cli("predict", trained, "empty.jpg", "b, 猫.png", "page.jpg", "l.txt")
    header, *rows = parsed(result.out)
    assert (result.status, header) == (0, HEADER)
    assert [(path, label, error.split(" (")[0]) for path, label, _, error, _ in rows] == [
        ("empty.jpg", "", "the file is empty"),
        ("b, 猫.png", "down", ""),
        ("page.jpg", "", "not an image"),
        ("gone.png", "", "the file is missing"),
        ("cut.png", "", "damaged or cut short"),
        ("a.png", "rings", ""),
    ]
    assert all(1 / 3 < float(row[2]) <= 1 if row[1] else row[2] == "" for row in rows)
    assert "4 of 6 images could not be read" in result.err


def test_a_file_gets_what_standard_output_does_and_may_be_written_again(cli, trained, domains):
    expected = cli("predict", trained, domains / "day").out
    for _ in range(2):
        assert cli("predict", trained, domains / "day", "--out", "p.csv").out == ""
        assert Path("p.csv").read_bytes() == expected.encode()
    assert os.listdir() == ["p.csv"]


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ("labels.csv", "does not hold afield's predictions"),
        ("./p.csv", "is also an input"),
        (".", "name a file in a folder that exists"),
        ("nowhere/p.csv", "name a file in a folder that exists"),
    ],
)
def test_out_never_replaces_other_files(cli, out, message):
    files = {"labels.csv": "path,label\n1.png,a\n", "p.csv": ",".join(HEADER)}
    for name, content in files.items():
        Path(name).write_text(content)
    result = cli("predict", "run", "p.csv", "--out", out)
    assert result.status == 2
    assert message in result.err
    assert {name: Path(name).read_text() for name in os.listdir()} == files


def test_a_row_is_written_before_the_next_is_asked_for():
    sink, lines = io.BytesIO(), []

    def predictions():
        for _ in range(3):
            lines.append(sink.getvalue().count(b"\n"))
            yield afield.Prediction("a.png", "cat", 0.5)

    write_predictions(
        predictions(), 3, buffered := io.BufferedWriter(sink), Classifier(None), False
    )
    buffered.close()
    assert lines == [1, 2, 3]


def test_the_first_row_comes_before_the_last_image_is_opened(trained):
    picture("down").save("a.png")
    shutil.copy("a.png", "last.png")
    rows = afield.load(trained)._stream(["a.png"] * 400 + ["last.png"])
    assert next(rows).label == "down"
    os.remove("last.png")
    assert list(rows)[-1].error == "the file is missing"


@pytest.mark.parametrize("name", ["=1+1", "+A1", "-1+1", "@SUM(A1)", " =1+1", "\tx", "\rx"])
def test_a_formula_stays_text_and_its_path_still_opens(name):
    assert written(f"{name}.png", name)[:2] == [f".{os.sep}{name}.png", f"'{name}"]


@pytest.mark.parametrize("name", ["-1", "+0.5", "007", "a=b", 'a "b", c', "a\nb", "[red]", "قطة"])
def test_other_names_come_back_as_they_are(name):
    assert written(f"d/{name}.png", name) == [f"d/{name}.png", name, "0.500000", ""]


def test_a_file_name_that_is_not_utf8_leaves_the_csv_valid():
    assert written("caf\udce9.png", "a")[0] == "caf\\udce9.png"


def test_control_characters_cannot_steer_a_terminal():
    class Terminal(io.BytesIO):
        def isatty(self):
            return True

    assert written("\x1b[2J.png", "[red]", Terminal())[:2] == ["\\x1b[2J.png", "[red]"]
