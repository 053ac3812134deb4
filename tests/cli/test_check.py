import json
import shlex
import shutil
from pathlib import Path

import pytest

from support import modules_after, quick_flags, write_domain


@pytest.fixture(autouse=True)
def _fresh_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def untidy():
    write_domain("my data/day", ["across", "down"], 3)
    write_domain("my data/dusk", ["Down"], 6)
    write_domain("my data/dusk", ["rings"], 2)
    shutil.copy("my data/day/across/000.png", "my data/day/down/again.png")
    shutil.copy("my data/day/down/001.png", "my data/dusk/Down/again.png")
    Path("my data/day/down/page.jpg").write_text("<html>")
    return "my data"


def found(cli, *arguments):
    result = cli("check", *arguments, "--json")
    assert result.status == 0
    return json.loads(result.out)


def test_check_imports_no_torch(untidy, domains):
    imported = modules_after("check", untidy, domains / "night")
    assert "PIL" in imported and "torch" not in imported


def test_json_has_every_finding(cli, untidy):
    def at(*paths):
        return [str(Path(untidy, path)) for path in paths]

    assert found(cli, untidy) == {
        "images": 16,
        "task": "classify",
        "sizes": {"day": 7, "dusk": 9},
        "layouts": {untidy: "a folder of domains, each with class folders"},
        "classes": ["across", "down", "rings"],
        "counts": {"day": {"across": 3, "down": 4}, "dusk": {"down": 7, "rings": 2}},
        "unlabeled": {},
        "unreadable": {at("day/down/page.jpg")[0]: "not an image"},
        "missing_classes": {"day": ["rings"], "dusk": ["across"]},
        "imbalance": {"dusk": {"largest": "down", "smallest": "rings", "ratio": 3.5}},
        "copies": {
            "within_domains": [at("day/across/000.png", "day/down/again.png")],
            "across_domains": [at("day/down/001.png", "dusk/Down/again.png")],
        },
        "notes": [
            "'Down' and 'down' are read as one class.",
            f"Images with a copy under another class (1): {at('day/across/000.png')[0]}.",
        ],
        "command": "afield train 'my data' --out runs/first",
        "near_copies": [],
        "splits": {},
        "groups": 0,
    }


def test_text_has_the_same_findings(cli, untidy):
    result = cli("check", untidy)
    table = [line.split() for line in result.out.split("\n\n")[1].splitlines()]
    assert table == [
        ["class", "day", "dusk"],
        ["across", "3", "0"],
        ["down", "4", "7"],
        ["rings", "0", "2"],
        ["(all)", "7", "9"],
    ]
    for finding in (
        "my data: a folder of domains",
        "pass --layout classes",
        "page.jpg: not an image",
        "day: rings",
        "dusk: 'down' has 3.5 times the images of 'rings'",
        "Copies within domains (1)",
        "Copies across domains (1)",
        *found(cli, untidy)["notes"],
        "afield train 'my data' --out runs/first",
    ):
        assert finding in result.out
    assert (result.status, result.err) == (0, "")


def test_nothing_on_disk_changes(cli, untidy, tmp_path, monkeypatch):
    def state():
        return {path: path.stat().st_mtime_ns for path in (tmp_path, *tmp_path.rglob("*"))}

    monkeypatch.setenv("AFIELD_CACHE", str(tmp_path / "cache"))
    before = state()
    assert cli("check", untidy).status == 0
    assert state() == before


def with_a_target_and_a_test():
    write_domain("-it's here", count=2)
    write_domain("night", ["new"], 2)
    write_domain("day_test", count=1)
    return ["--", "-it's here", "night/new", "day_test"], {"train": 6, "target": 2, "test": 3}


def with_a_validation_folder():
    for split, count in (("train", 2), ("val", 1)):
        write_domain(split, count=count)
    return ["train", "val"], {"train": 6, "target": 0, "test": 0}


def with_a_root_and_an_earlier_run():
    write_domain("day", ["across", "down"], 1)
    Path("l.txt").write_text("across/000.png 1\ndown/001.png 2\n")
    Path("runs/first").mkdir(parents=True)
    Path("runs/first/config.toml").touch()
    return ["l.txt", "--root", "day"], {"train": 2, "target": 0, "test": 0}


def with_a_layout_and_much_unreadable():
    write_domain("d/day", ["a", "b"], 1)
    write_domain("d/dusk", ["c", "e"], 1)
    Path("d/day/a/empty.png").touch()
    return ["d", "--layout", "domains"], {"train": 4, "target": 0, "test": 0}


@pytest.mark.parametrize(
    "make",
    [
        with_a_target_and_a_test,
        with_a_validation_folder,
        with_a_root_and_an_earlier_run,
        with_a_layout_and_much_unreadable,
    ],
)
def test_the_printed_command_trains(cli, make):
    arguments, expected = make()
    program, *words = shlex.split(cli("check", *arguments).out.splitlines()[-1])
    result = cli(*words, *quick_flags())
    assert (program, result.status) == ("afield", 0), result.err
    images = json.loads(Path(words[-1], "images.json").read_text())
    assert {use: len(images[use]) for use in expected} == expected


@pytest.mark.parametrize("path", ["one", "one/down", "split", "empty"])
def test_no_command_is_offered_that_cannot_work(cli, path):
    write_domain("one", ["down"], 1)
    write_domain("split/train", ["down"], 1)
    write_domain("split/test", count=1)
    Path("empty").mkdir()
    Path("empty/1.png").touch()
    report = found(cli, path)
    assert report["command"] is None
    assert "two classes or more" in report["notes"][-1]
    assert "To train" not in cli("check", path).out


def test_a_copy_in_another_split_is_pointed_out(cli):
    write_domain("d/train", count=1)
    write_domain("d/test", count=1)
    shutil.copy("d/train/down/001.png", "d/test/down/again.png")
    (note,) = found(cli, "d")["notes"]
    assert note.startswith("Images with a copy in another split (1)")


def test_a_long_section_is_cut_and_json_is_not(cli):
    write_domain("day", count=1)
    for n in range(25):
        Path(f"day/down/{n}.jpg").touch()
    assert "and 5 more lines; --json has them all" in cli("check", "day").out
    assert len(found(cli, "day")["unreadable"]) == 25


def test_names_stay_text_in_the_terminal(cli):
    write_domain("[bold]", ["[red]", ":smile:", "\x1b[2J"], 1)
    Path("[bold]/[red]/[link=x].png").touch()
    out = cli("check", "[bold]").out
    assert all(name in out for name in ("[bold]", "[red]", ":smile:", "\\x1b[2J", "[link=x].png"))
    assert "\x1b" not in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["[red]"], "no file or folder at [red]."), ([".", "--layout", "flat"], "not 'flat'")],
)
def test_bad_input_gets_one_message(cli, arguments, message):
    result = cli("check", *arguments)
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err
