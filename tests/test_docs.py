"""The manual says what the code does."""

import re
import shlex
import sys
from pathlib import Path
from unittest.mock import MagicMock

import pandas
import pytest
import typer.main

import reference
from afield._cli.main import app
from afield._config.methods import ADVICE
from afield._config.recipes import SECTIONS, built_in_recipes
from afield._pipeline.auto import candidates
from support import CLASSES, picture, write_domain, write_flat

ROOT = Path(__file__).parents[1]
PAGES = {page: page.read_text("utf-8") for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md"))}


def anchors(page):
    titles = re.findall(r"^#+ (.*)", PAGES[page], re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_every_link_leads_somewhere():
    for page, text in PAGES.items():
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
            linked = (page.parent / path).resolve() if path else page
            assert linked.is_file(), (page, path)
            assert not anchor or anchor in anchors(linked), (page, path, anchor)


def test_every_command_parses():
    lines = re.findall(r"^afield [a-z]+ .*", "\n".join(PAGES.values()), re.MULTILINE)
    commands = [line for line in lines if not re.search(r"\[--|^afield (takes|is a) ", line)]
    assert len(commands) > 30
    for line in commands:
        command, words = typer.main.get_command(app), shlex.split(line, comments=True)[1:]
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        command.make_context("afield", words)


def test_every_setting_recipe_and_method_is_listed():
    page = PAGES[ROOT / "docs/settings.md"]
    for name, section in SECTIONS.items():
        own = page.partition(f"\n## {name}\n")[2].partition("\n## ")[0]
        assert [key for key in section.model_fields if f"`{key}`" not in own] == []
    assert [name for name in built_in_recipes() if f"`{name}`" not in page] == []
    assert [
        name
        for name in ADVICE
        if f"({'methods/' + name}.md)" not in PAGES[ROOT / "docs/methods.md"]
    ] == []


@pytest.mark.report
def test_the_python_examples_run(tmp_path, monkeypatch, capsys):
    for domain in ("berlin", "lagos"):
        write_domain(tmp_path / "photos" / domain, count=5, side=64)
    target = write_flat(tmp_path / "photos/lima", count=12)
    truths = {Path(path).name: label for path, label in target.items()}
    monkeypatch.setattr(candidates, "PHOTO_BACKBONE", "digits")
    monkeypatch.chdir(tmp_path)
    page, names = PAGES[ROOT / "docs/python.md"], {}
    training, adapting, to_mlflow, in_a_notebook = re.findall(
        r"```python\n(.*?)```", page, re.DOTALL
    )
    exec(training, names)
    assert capsys.readouterr().out.count("photos/lima/") == 12

    listed = pandas.read_csv("runs/lima/to-teach.csv")
    listed["label"] = [truths[Path(path).name] for path in listed.path]
    listed.to_csv("runs/lima/to-teach.csv", index=False)
    for month in ("may", "june"):
        write_flat(f"incoming/{month}", count=12)
    exec(adapting, names)
    assert re.fullmatch(r"incoming/may \w+\nincoming/june \w+\n", capsys.readouterr().out)

    mlflow = MagicMock(spec=["start_run", "log_metrics", "log_params", "log_artifact"])
    monkeypatch.setitem(sys.modules, "mlflow", mlflow)
    whole = names["afield"].adapt(names["run"], labels="photos/lima", out="runs/whole")
    exec(to_mlflow, names | {"run": whole})
    logged = mlflow.log_metrics.call_args.args[0]
    assert logged["measured_accuracy"] == whole.metrics["measured"]["accuracy"]
    assert [own.args[0].is_file() for own in mlflow.log_artifact.call_args_list] == [True] * 3

    files = sorted(Path("photos/berlin").glob("*/*.png"))
    names["labels"] = labels = [file.parent.name for file in files]
    names["frame"] = pandas.DataFrame(
        {"path": files, "label": labels, "patient": [1, 2, 3, 4, 5] * 3}
    )
    names["pictures"] = [picture(label, seed=n, side=64) for n, label in enumerate(labels)]
    exec(in_a_notebook, names)
    assert len(names["answers"]) == 15 and set(names["answers"].label) <= set(CLASSES)


def test_the_reference_is_up_to_date():
    assert [page.name for page, make in reference.PAGES.items() if PAGES[page] != make()] == []


def test_no_page_holds_a_merge_conflict():
    assert [
        page for page, text in PAGES.items() if re.search("^[<>]{7} ", text, re.MULTILINE)
    ] == []
