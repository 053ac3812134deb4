import shutil

import pytest
import tomli_w
from identities import write_market

import afield
from afield._bench.planning import Asked, plan_suite
from afield._bench.recipe import read_suite

TASK = {"name": "night", "sources": ["day"], "test": ["night"]}


@pytest.fixture
def suite(recipe, domains, tmp_path):
    """Writes a suite of (rows, task, folder) parts, and returns a way to run it."""

    def write(*parts):
        for number, (rows, task, _) in enumerate(parts):
            recipe(*rows, tasks=[task]).rename(tmp_path / f"part{number}.toml")
        listed = [{"bench": f"part{n}.toml", "data": part[2]} for n, part in enumerate(parts)]
        (file := tmp_path / "suite.toml").write_text(tomli_w.dumps({"parts": listed}))
        return lambda **asked: afield.bench(file, data=domains, out=tmp_path / "out", **asked)

    return write


def test_parts_share_a_run_and_one_with_no_data_is_left_out_and_named(suite):
    run = suite(
        (["erm"], TASK, ""),
        (["erm", "mixup"], TASK, ""),
        (["erm"], TASK | {"name": "far"}, "absent"),
    )
    found = run()
    assert sorted(found.runs) == [("erm", "night", 0), ("mixup", "night", 0)]
    assert found.markdown.count("| erm |") == 2
    assert "part2 was not run" in found.markdown
    assert {file.stem for file in found.files} == {"part0", "part1"}


def test_a_part_with_fewer_rows_leaves_the_whole_benchs_tables_alone(recipe, domains, tmp_path):
    options = {"data": domains, "out": tmp_path / "out"}
    file = recipe("erm", "mixup", tasks=[TASK])
    whole = afield.bench(file, **options).files[0]
    parts = {"parts": [{"bench": file.name, "methods": ["erm"]}]}
    (suite := tmp_path / "suite.toml").write_text(tomli_w.dumps(parts))
    assert (
        afield.bench(suite, **options).files == afield.bench(file, methods="erm", **options).files
    )
    assert "| mixup |" in whole.read_text(encoding="utf-8")


def test_one_bench_on_two_data_sets_keeps_both_tables(recipe, domains, tmp_path):
    for site in ("north", "south"):
        for domain in ("day", "night"):
            shutil.copytree(domains / domain, tmp_path / "data" / site / f"{site} {domain}")
    parts = [{"bench": recipe().name, "data": site} for site in ("north", "south")]
    (suite := tmp_path / "suite.toml").write_text(tomli_w.dumps({"parts": parts}))
    found = afield.bench(suite, data=tmp_path / "data", out=tmp_path / "out")
    north, south = (f.read_text(encoding="utf-8") for f in found.files if f.suffix == ".md")
    assert "# mine part 1" in north and "north day" in north and "south day" in south


def test_options_narrow_every_part_and_drop_those_that_have_nothing_left(suite):
    run = suite((["erm"], TASK, ""), (["erm", "mixup"], TASK | {"name": "other"}, ""))
    assert sorted(run(methods="mixup").runs) == [("mixup", "other", 0)]
    assert sorted(run(tasks="night").runs) == [("erm", "night", 0)]
    with pytest.raises(afield.UserError, match="No part has the task 'nihgt'"):
        run(tasks="nihgt")
    with pytest.raises(afield.UserError, match="both those rows and those tasks"):
        run(tasks="night", methods="mixup")


def test_what_cannot_be_run_is_refused_before_any_cell(suite, tmp_path):
    with pytest.raises(afield.UserError, match="Rename one of those tasks"):
        suite((["erm"], TASK, ""), (["erm"], TASK | {"sources": ["dusk"]}, ""))()
    with pytest.raises(afield.UserError, match="the data set of no part"):
        suite((["erm"], TASK, "absent"))()
    assert not (tmp_path / "out").exists()


def test_every_part_of_papers_can_be_planned_in_one_folder(tmp_path):
    folders = "digits/mnist digits/mnist_m_train digits/mnist_m_test market1501 cuhk03"
    folders += " pacs/art_painting pacs/cartoon pacs/photo pacs/sketch"
    for folder in f"{folders} office31/amazon office31/dslr office31/webcam".split():
        (tmp_path / folder).mkdir(parents=True)
    papers = read_suite("papers")
    planned, left_out = plan_suite(papers, tmp_path, tmp_path / "out", Asked())
    assert (len(planned), left_out) == (len(papers.parts), [])
    methods = {row.method for part in planned for row in part.plan.rows}
    assert methods >= {"mixstyle", "neophile", "dsn", "svb", "osbp", "dann", "erm"}


def test_re_identification_is_scored_by_its_own_metrics(recipe, tmp_path, capsys):
    write_market(tmp_path / "data" / "people", training=4, test=3)
    task = {"name": "people", "sources": ["people"], "test": ["people"]}
    options = {"data": tmp_path / "data", "out": tmp_path / "out"}
    file = recipe(tasks=[task], settings={"train.task": "reid"})
    afield.bench(file, dry_run=True, **options)
    assert "Expect about" in capsys.readouterr().out
    found = afield.bench(file, **options)
    score = afield.Run(*found.runs.values()).metrics["map"]
    assert f"| mAP | people |\n| --- | ---: |\n| erm | {100 * score:.1f} |" in found.markdown
    file = recipe(tasks=[task], settings={"train.task": "reid"}, metrics=["accuracy"])
    with pytest.raises(afield.UserError, match="has no metric accuracy"):
        afield.bench(file, **options)
