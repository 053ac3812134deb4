import csv

import pytest

from afield._bench import plot, tables
from afield._bench.recipe import Row
from afield._bench.results import collect

PAPER = {"name": "ERM", "source": "a paper", "scores": {"day": 70.0}, "mean": 71.5}
ACCURACY = {"day": (0.5, 0.7), "dusk": (0.8, 0.8), "night": (0.2, 0.6)}


@pytest.fixture
def results(recipe, plan, pretend):
    """erm has every run, and mixstyle has only one."""
    planned = plan(recipe("erm", "mixstyle", seeds=[0, 1], published=[PAPER]))
    for cell in planned.cells:
        if cell.row == "erm" or (cell.task, cell.seed) == ("day", 0):
            pretend(cell, accuracy=ACCURACY[cell.task][cell.seed])
    return collect(planned, "Title")


def test_markdown_gives_means_and_marks_what_is_missing_or_published(results):
    text = tables.as_markdown(results)
    assert text.splitlines()[2:7] == [
        "| Accuracy | day | dusk | night | mean |",
        "| --- | ---: | ---: | ---: | ---: |",
        "| erm | 60.0 ± 14.1 | 80.0 ± 0.0 | 40.0 ± 28.3 | 60.0 ± 14.1 |",
        "| mixstyle | 50.0 (1 of 2) | missing | missing | missing |",
        "| ERM (published) | 70.0 |  |  | 71.5 |",
    ]
    assert "not measured here. From: a paper." in text


def test_csv_and_latex_hold_the_same(results):
    lines = tables.as_csv(results).splitlines()
    assert lines[1] == "erm,day,accuracy,60.0,14.1421,2,2,"
    assert lines[6] == "mixstyle,dusk,accuracy,,,0,2,"
    assert lines[-1] == "ERM,mean,accuracy,71.5,,,,a paper"
    latex = tables.as_latex(results)
    assert r"erm & 60.0 $\pm$ 14.1 & 80.0 $\pm$ 0.0 & " in latex
    assert "\\midrule\nERM (published) & 70.0 &  &  & 71.5 \\\\\n\\bottomrule" in latex


def test_the_mean_weighs_tasks_alike_whatever_their_seeds(recipe, plan, pretend):
    file = recipe(tasks=[{"name": "day", "seeds": [0, 1]}], published=[PAPER])
    planned = plan(file, tasks="day,dusk")
    for cell in planned.cells:
        pretend(cell, accuracy=ACCURACY[cell.task][cell.seed])
    text = tables.as_markdown(collect(planned, ""))
    assert "| erm | 60.0 ± 14.1 | 80.0 | 70.0 |" in text and "0, 1 on day; 0 on dusk" in text
    # The published mean is over tasks that this table lacks.
    assert "| ERM (published) | 70.0 |  |  |" in text


@pytest.mark.parametrize(
    ("test", "images"), [([], "scored"), (["night"], "scored"), (["dusk"], "target's")]
)
def test_a_note_says_which_images_the_adapting_rows_saw(test, images, recipe, plan):
    task = {"name": "night", "sources": ["day"], "target": ["night"], "test": test}
    notes = collect(plan(recipe("erm", "dann", tasks=[task])), "").notes
    assert f"Only these saw the {images} images, without labels: dann." in notes


def test_the_folds_of_a_search_do_not_change_that_note(recipe, plan):
    task = {"name": "night", "sources": ["day", "dusk"], "target": ["night"]}
    search = {"trials": 2, "rule": "leave-one-source-out", "space": {"optimizer.lr": [0.1, 0.2]}}
    notes = collect(plan(recipe("erm", "dann", tasks=[task], search=search)), "").notes
    assert "Only these saw the scored images, without labels: dann." in notes


def test_a_note_names_the_settings_that_were_changed(recipe, plan):
    changed = plan(recipe(published=[PAPER]), settings={"train.steps": 9, "optimizer.lr": 0.5})
    assert "Run with train.steps=9, optimizer.lr=0.5." in collect(changed, "").notes
    elsewhere = plan(recipe(), settings={"train.device": "cpu"})
    assert "Run with" not in tables.as_markdown(collect(elsewhere, ""))


def test_that_note_claims_no_setting_that_a_row_did_not_take(recipe, plan):
    long = {"method": "erm", "name": "long", "settings": {"train.steps": 20}}
    settings = {"train.steps": 9, "mixstyle.p": 0.1}
    both, alone = (collect(plan(recipe(long, *r), settings=settings), "") for r in (["erm"], []))
    assert "Run with train.steps=9 (except long)." in both.notes
    assert "Run with" not in tables.as_markdown(alone)


def test_the_count_of_runs_is_explained_only_where_one_is_shown(results, recipe, plan):
    assert "(2 of 3)" in tables.as_markdown(results)
    text = tables.as_markdown(collect(plan(recipe("mixup")), ""))
    assert "missing" in text and "(2 of 3)" not in text


def test_users_text_is_harmless_in_every_format(recipe, plan, pretend):
    name = "=1+1|<b>*\\input{x}_ 5% & $\\bad$ [a]\n#^~"
    planned = plan(recipe({"method": "erm", "name": name}), tasks="day")
    pretend(planned.cells[0], accuracy=0.5)
    found = collect(planned, name)

    assert r"| =1+1\|\<b\>\*\\input{x}\_ 5% \& \$\\bad\$ \[a\] \#^\~ |" in tables.as_markdown(found)
    assert (
        r"=1+1\textbar{}\textless{}b\textgreater{}{*}\textbackslash{}input\{x\}\_ 5\% \& "
        r"\$\textbackslash{}bad\$ {[}a{]} \#\textasciicircum{}\textasciitilde{} & 50.0 \\"
    ) in tables.as_latex(found)
    (line,) = csv.DictReader(tables.as_csv(found).splitlines())
    assert line["row"] == "'" + name.replace("\n", " ")
    assert plot.as_png(found, planned.rows).startswith(b"\x89PNG")


def test_the_plot_has_a_panel_for_each_column_and_marks_published_figures(results):
    figure = plot.draw(results, [Row(method="erm"), Row(method="mixstyle")])
    day, dusk, *_ = figure.axes
    dots = [(*bar[0].get_xydata()[0], bar[0].get_marker()) for bar in day.containers]
    assert [axes.get_title() for axes in figure.axes] == ["day", "dusk", "night", "mean"]
    assert dots == [(60, 0, "o"), (50, 1, "o"), (70, 2, "D")]
    assert day.get_yticklabels()[2].get_text() == "ERM (published)"
    assert [text.get_text() for text in dusk.texts] == ["missing"]


def test_an_open_set_sweep_gives_a_table_and_a_line_for_each_metric(recipe, plan, pretend):
    sweep = {"method": "osbp", "sweep": {"osbp.beta": [0.75, 0.25]}}
    planned = plan(recipe(sweep, "erm", settings={"open_set.enabled": True}), tasks="day")
    for cell in planned.cells:
        beta = cell.settings.get("osbp.beta", 0.5)
        pretend(cell, hos=0.5, os_star=1 - beta, unk=beta)
    found = collect(planned, "")

    assert [grid[0][0] for grid in tables.grids(found)] == ["HOS", "OS*", "UNK"]
    _, known, unknown = plot.draw(found, planned.rows).axes
    assert known.containers[0][0].get_xydata().tolist() == [[0.25, 75], [0.75, 25]]
    assert unknown.containers[0][0].get_xydata().tolist() == [[0.25, 25], [0.75, 75]]
    assert (unknown.get_xlabel(), unknown.lines[-1].get_ydata()) == ("beta", [50, 50])


@pytest.mark.parametrize(
    "settings",
    [
        [{}, {"dsn.beta": 0}],
        [{"dsn.beta": 1, "dsn.alpha": 1}, {"dsn.beta": 0, "dsn.alpha": 0}],
        [{"dsn.similarity": "mmd"}, {"dsn.similarity": "dann"}],
        [{"augment.flip": True}, {"augment.flip": False}],
    ],
)
def test_an_ablation_is_no_sweep(settings):
    assert plot.find_sweep([Row(method="dsn", settings=own) for own in settings]) is None
