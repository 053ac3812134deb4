import subprocess
import sys
from pathlib import Path

import pytest

import support
from afield import UserError
from afield._bench.names import file_name
from afield._bench.planning import plan_bench


def roles(cell):
    return tuple(
        [Path(path).name for path in cell.settings[f"data.{role}"]]
        for role in ("sources", "target", "test")
    )


def test_each_domain_is_held_out_and_a_task_may_have_its_own_seeds(recipe, plan):
    cells = plan(recipe(tasks=[{"name": "dusk", "seeds": [3, 4]}])).cells
    assert [(cell.task, cell.seed, *roles(cell)) for cell in cells] == [
        ("day", 0, ["dusk", "night"], [], ["day"]),
        ("dusk", 3, ["day", "night"], [], ["dusk"]),
        ("night", 0, ["day", "dusk"], [], ["night"]),
        ("dusk", 4, ["day", "night"], [], ["dusk"]),
    ]


def test_pairs_are_ordered(recipe, plan):
    cells = plan(recipe(domains={"tasks": "pairs", "role": "target"})).cells
    assert len({cell.task for cell in cells}) == 6
    assert (cells[2].task, *roles(cells[2])) == ("dusk to day", ["dusk"], ["day"], [])


def test_only_methods_that_need_a_target_see_the_held_out_domain(recipe, plan):
    cells = plan(recipe("erm", "dann", "dsn", "fixmatch", "adabn"), tasks="day").cells
    assert [cell.row for cell in cells if roles(cell)[1]] == ["dsn", "fixmatch", "adabn"]
    one_source = plan(recipe("dann", domains={"tasks": "pairs"})).cells[0]
    assert roles(one_source) == (["day"], ["dusk"], [])
    few_labels = plan(recipe("fixmatch", settings={"data.labels_per_class": 2})).cells[0]
    assert roles(few_labels)[1] == []


def test_methods_picks_rows_by_name_or_method_or_adds_one(recipe, plan):
    sweep = {"method": "mixstyle", "sweep": {"mixstyle": {"p": [0.2, 1.0]}}}
    file = recipe({"method": "erm", "name": "plain, long"}, sweep)
    rows = plan(file, methods=["plain, long", "mixstyle,mixstyle+coral", "erm"]).rows
    titles = ["plain, long", "mixstyle p=0.2", "mixstyle p=1.0", "mixstyle+coral"]
    assert [row.title for row in rows] == titles


def test_settings_go_recipe_task_command_line_row(recipe, plan):
    def own(**values):
        return {f"train.{key}": value for key, value in values.items()}

    file = recipe(
        {"method": "erm", "settings": own(steps=9)},
        "mixstyle",
        settings=own(steps=5, batch_size=5, label_smoothing=0.5),
        tasks=[{"name": "day", "settings": own(batch_size=6, label_smoothing=0.25)}],
    )
    given = own(steps=7, batch_size=7) | {"mixstyle.p": 1}
    erm, mixstyle = (cell.config() for cell in plan(file, tasks="day", settings=given).cells)
    assert (erm.train.steps, erm.train.batch_size, erm.train.label_smoothing) == (9, 7, 0.25)
    assert (mixstyle.train.steps, mixstyle.method_settings["mixstyle"].p) == (7, 1)


def test_files_that_a_recipe_names_lie_beside_it(recipe, plan, tmp_path):
    (tmp_path / "training.toml").write_text("[optimizer]\nlr = 0.125")
    file = recipe(recipe="training.toml", settings={"model.weights": "w.pt"})
    config = plan(file).cells[0].config()
    assert (config.optimizer.lr, config.model.weights) == (0.125, str(tmp_path / "w.pt"))


def test_a_domain_is_found_under_another_spelling(tmp_path):
    for name in ("art", "Clipart", "Product", "Real_World"):
        support.write_domain(tmp_path / "data" / name, count=1)
    cell = plan_bench("office-home", tmp_path / "data", tmp_path / "out").cells[0]
    assert roles(cell) == (["Clipart", "Product", "Real_World"], [], ["art"])


def test_names_stay_apart_and_inside_the_folder():
    names = ["..", ".", "a/b", "a\\b", "a:b", "../a", "a", "é" * 200, "é" * 199, "*"]
    made = [file_name(name) for name in names]
    assert len(set(made)) == len(names) and file_name("source only") == "source-only"
    assert all(Path(n).name == n and n[0] not in ".-" and len(n.encode()) < 120 for n in made)


SEARCH = {"trials": 2, "rule": "source-validation", "space": {"optimizer.lr": [0.1]}}


@pytest.mark.parametrize(
    ("keys", "options", "message"),
    [
        ({"seed": 1}, [], "no key 'seed'. Did you mean 'seeds'?"),
        ({"rows": [{"metod": "erm"}]}, [], "no key 'rows[1].metod'. Did you mean 'method'?"),
        ({"domains": {"seeds": [1]}}, [], "Move it above the first table"),
        ({"rows": [{"name": "a"}]}, [], "'rows[1].method' is missing"),
        ({"format": 99}, [], "Upgrade afield"),
        ({"metrics": ["f1"]}, [], "metrics[1] cannot be 'f1'"),
        ({"metrics": ["hos"]}, [], "needs open_set.enabled"),
        ({"recipe": "pacs-shrot"}, [], "Did you mean 'pacs-short'?"),
        ({"rows": [{"method": "erm"}] * 2}, [], "would share a folder"),
        ({"rows": [{"method": "mixstile"}]}, [], "Did you mean 'mixstyle'?"),
        ({"rows": [{"method": "erm", "settings": {"dsn.beta": 0}}]}, [], "its method is erm"),
        ({"settings": {"dsn.betta": 0}}, [], "Did you mean 'dsn.beta'?"),
        ({"tasks": [{"name": "nite", "seeds": [1]}]}, [], "Did you mean 'night'?"),
        ({"tasks": [{"name": "a", "sources": ["day"]}]}, [], "needs a test or a target"),
        ({"published": [{"name": "a", "source": "b", "scores": {"dai": 1}}]}, [], "mean 'day'?"),
        ({"domains": {"role": "test"}, "rows": [{"method": "dsn"}]}, [], "row 'dsn' on the task"),
        ({"domains": {"names": ["day", "dawn"]}}, [], "dawn/<class>/<image>"),
        ({"search": SEARCH | {"rule": "test"}}, [], "search.rule cannot be 'test'"),
        ({"search": SEARCH}, ["--set=data.validation=0"], "needs validation images"),
        ({"search": SEARCH | {"space": {"optimizer.lr": [-1]}}}, [], "optimizer.lr cannot be -1"),
        ({"search": SEARCH | {"space": {"a.b": {"low": 2, "high": 1}}}}, [], "below high"),
        ({"search": SEARCH | {"space": {"a.b": {"low": 0, "hihg": 1}}}}, [], "mean 'high'?"),
        (
            {"search": SEARCH | {"rule": "leave-one-source-out"}, "domains": {"tasks": "pairs"}},
            [],
            "needs two sources",
        ),
        ({}, ["--methods=mixstile"], "Did you mean 'mixstyle'?"),
        ({}, ["--methods="], "picks nothing"),
        ({}, ["--tasks=nite"], "Did you mean 'night'?"),
        ({}, ["--seeds=0-2"], "whole numbers"),
        ({}, ["--set=train.seed=1"], "comes from --seeds"),
        ({}, ["--set=train.device=tpu"], "is not available"),
        ({}, ["--submit=pbs"], "slurm or local"),
        ({}, ["--job=partition=gpu"], "needs --submit"),
        ({}, ["--submit=local", "--job=partiton=gpu"], "Did you mean 'partition'?"),
        ({}, ["--submit=local", "--job=timeout_min=1h"], "whole number"),
    ],
)
def test_bad_input_gets_one_message_and_no_folder(
    keys, options, message, cli, recipe, domains, tmp_path
):
    result = cli("bench", recipe(**keys), "--data", domains, "--out", tmp_path / "out", *options)
    assert result.status == 2 and message in result.err and result.err.count("Error:") == 1
    assert not (tmp_path / "out").exists()


def test_a_wrong_root_gets_the_layout_that_was_expected(cli, domains, tmp_path):
    for name, data, message in (
        ("pacs-short", tmp_path / "none", "<domain>/<class>/<image>"),
        ("pacs-short", domains / "day", "no class folders in across, down, rings"),
        ("vlcs", tmp_path / "none", "none/SUN09/<class>/<image>"),
        ("market-to-cuhk", domains, "cuhk03  (holding query, bounding_box_test)"),
        ("market-to-cuhk", domains, "market1501  (holding bounding_box_train)"),
        ("market-cpu", tmp_path / "none", "<domain>  (holding bounding_box_train, query,"),
        ("papers", domains, "no part of this bench.\n  digits: There is no"),
        ("domainnet", domains, "clipart_test.txt  (lines of"),
        ("generalize", tmp_path, "would be read as data"),
        ("generalise", domains, "Did you mean 'generalize'?"),
    ):
        result = cli("bench", name, "--data", data, "--out", tmp_path / "out")
        assert result.status == 2 and message in result.err


def test_a_task_that_asks_for_re_identification_gets_that_layout(recipe, plan):
    task = {"name": "a", "sources": ["b"], "test": ["c"], "settings": {"train.task": "reid"}}
    with pytest.raises(UserError, match="holding bounding_box_train"):
        plan(recipe(tasks=[task]))


def test_an_empty_file_is_not_taken_for_the_defaults(cli, domains, tmp_path):
    (tmp_path / "empty.toml").touch()
    result = cli("bench", tmp_path / "empty.toml", "--data", domains, "--out", tmp_path / "out")
    assert result.status == 2 and "is empty" in result.err


def test_help_imports_no_torch():
    script = "import sys; from afield._cli.main import run; run(['bench', '--help']); "
    script += "sys.exit('torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0 and "--dry-run" in done.stdout
