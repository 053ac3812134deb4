import csv
import json
import shutil
from collections import Counter
from pathlib import Path

import pytest

import afield
import support
from afield._bench.recipe import Search
from afield._bench.search import choose, draw

SPACE = {"optimizer.lr": {"low": 1e-5, "high": 1e-1, "log": True}, "mixstyle.p": [0.25, 0.75]}


def searching(rule="source-validation", trials=3, space=SPACE, **more):
    return {"rule": rule, "trials": trials, "space": space, **more}


def test_draws_are_seeded_and_cover_their_ranges():
    search = Search(**searching(space=SPACE | {"train.steps": {"low": 1, "high": 3}}))
    draws = [draw(search, trial) for trial in range(1, 401)]
    rates = [drawn["optimizer.lr"] for drawn in draws]

    assert draw(search, 0) == {}
    assert min(rates) >= 1e-5 and max(rates) <= 1e-1
    assert 160 < sum(rate < 1e-3 for rate in rates) < 240
    assert {drawn["train.steps"] for drawn in draws} == {1, 2, 3}
    assert {drawn["mixstyle.p"] for drawn in draws} == {0.25, 0.75}
    assert draw(Search(**searching()), 1)["optimizer.lr"] == rates[0]
    assert draw(Search(**searching(seed=1)), 1)["optimizer.lr"] != rates[0]


def test_every_row_gets_the_same_trials_and_keeps_its_own_settings(recipe, plan):
    fixed = {"method": "mixstyle", "name": "always", "settings": {"mixstyle.p": 1.0}}
    cells = plan(recipe("erm", "mixstyle", fixed, search=searching()), tasks="day").cells
    assert Counter(cell.row for cell in cells) == {"erm": 3, "mixstyle": 3, "always": 3}
    assert len({(cell.trial, cell.config().optimizer.lr) for cell in cells}) == 3
    assert {cell.settings["mixstyle.p"] for cell in cells if cell.row == "always"} == {1.0}


def test_source_validation_takes_no_notice_of_the_test(recipe, plan, pretend):
    cells = plan(recipe(search=searching()), tasks="day").cells
    for cell, validation, test in zip(cells, (0.5, 0.9, 0.9), (1.0, 0.1, 0.8), strict=True):
        assert choose(cells, "source-validation") is None
        pretend(cell, validation, accuracy=test)
    assert choose(cells, "source-validation").trial == 1


def test_leaving_one_source_out_scores_on_sources_alone(recipe, plan, pretend):
    cells = plan(recipe(search=searching("leave-one-source-out", 2)), tasks="day").cells
    folds = [cell for cell in cells if cell.left_out]
    seen = [[Path(f.settings[f"data.{r}"][0]).name for r in ("sources", "test")] for f in folds]
    assert seen == [["night", "dusk"], ["dusk", "night"]] * 2
    for cell, accuracy in zip(cells, (1.0, 0.9, 0.2, 0.1, 0.6, 0.6), strict=True):
        pretend(cell, validation=1 - cell.trial, accuracy=accuracy)
    assert choose(cells, "leave-one-source-out") is cells[3]


def test_last_step_takes_the_lowest_classification_loss_at_the_end(recipe, plan, pretend):
    cells = plan(recipe(search=searching("last-step", 2)), tasks="day").cells
    for cell, losses, other in zip(cells, ([0.1, 0.5], [2.0, 0.3]), (0, 9), strict=True):
        pretend(cell, validation=1 - cell.trial, accuracy=1 - cell.trial)
        rows = [{"step": n, "task": loss, "loss": loss + other} for n, loss in enumerate(losses)]
        (cell.folder / "log.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert choose(cells, "last-step").trial == 1


@pytest.mark.parametrize("rule", ["last-step", "source-validation", "leave-one-source-out"])
def test_wrong_target_labels_change_no_choice(rule, recipe, domains, tmp_path):
    swapped = shutil.copytree(domains, tmp_path / "swapped")
    for old, new in (("across", "spare"), ("down", "across"), ("spare", "down")):
        (swapped / "day" / old).rename(swapped / "day" / new)
    search = searching(rule, 2, {"optimizer.lr": [2e-3]})
    slow = {"optimizer.lr": 1e-9, "train.steps": 25}
    file = recipe("coral", search=search, domains={"role": "target"}, settings=slow)
    true, false = (
        afield.bench(file, data=data, out=tmp_path / f"out-{data.name}", tasks="day")
        for data in (domains, swapped)
    )

    (chosen,) = csv.DictReader(true.files[-1].read_text().splitlines())
    assert (chosen["trial"], chosen["settings"]) == ("1", '{"optimizer.lr": 0.002}')
    assert support.weights(*true.runs.values()) == support.weights(*false.runs.values())
    assert true.markdown != false.markdown and f"2 trials by the rule {rule}" in true.markdown
