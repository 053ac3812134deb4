import csv
import json
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock
from PIL import Image

import afield
import support
from afield._bench import cell as cell_module
from afield._bench.checks import check_plan
from afield._bench.planning import plan_bench
from afield._bench.recipe import read_suite
from afield._config.methods import known_methods

KILLED_AT_THE_TENTH_STEP = """
import itertools, os, signal, sys
from afield._cli.main import run
from afield._training.checkpoint import Checkpoint

save, count = Checkpoint.save, itertools.count(1)

def save_then_die(*arguments):
    save(*arguments)
    if next(count) == 10:
        os.kill(os.getpid(), signal.SIGKILL)

Checkpoint.save = save_then_die
run(sys.argv[1:])
"""


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


def test_a_cell_is_an_ordinary_run_and_the_table_holds_its_score(cli, recipe, domains, tmp_path):
    out = tmp_path / "out"
    file = recipe("erm", "mixstyle", settings={"train.steps": 30, "train.precision": "fp32"})
    result = cli("bench", file, "--data", domains, "--out", out, "--tasks=night", "--seeds=5")
    alone = support.quick_train(
        domains, tmp_path / "alone", test=domains / "night", method="mixstyle", seed=5, steps=30
    )

    assert result.status == 0
    assert support.weights(out / "cells/mixstyle/night/seed-5") == support.weights(alone)
    assert f"| mixstyle | {100 * alone.metrics['accuracy']:.1f} |" in result.out
    assert (out / "tables/mine_night_seeds_5.md").read_text(encoding="utf-8") == result.out
    assert Image.open(out / "tables/mine_night_seeds_5.png").format == "PNG"
    assert not list(out.rglob("report.html"))


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_killed_halfway_and_started_again_gives_the_same_table(cli, recipe, domains, tmp_path):
    file = recipe("erm", "mixstyle", seeds=[0, 1], settings={"train.checkpoint_seconds": 0})
    command = ["bench", str(file), f"--data={domains}", "--tasks=night"]
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    killed = subprocess.run(
        [sys.executable, "-c", KILLED_AT_THE_TENTH_STEP, *command, f"--out={broken}"],
        capture_output=True,
    )
    assert killed.returncode == -signal.SIGKILL
    finished = stamps(broken / "cells/erm/night/seed-0")

    again = cli(*command, "--out", broken)

    assert "2 of 4 cells are left" in again.err and "Resuming after step 2 of 4" in again.err
    assert stamps(broken / "cells/erm/night/seed-0") == finished
    assert again.out == cli(*command, "--out", whole).out
    for name in ("tables/*.csv", "tables/*.tex", "cells/*/*/*/model.safetensors"):
        ours, theirs = ([p.read_bytes() for p in sorted(o.glob(name))] for o in (broken, whole))
        assert ours and ours == theirs


def test_ctrl_c_leaves_a_table_of_what_has_finished(cli, recipe, domains, tmp_path, monkeypatch):
    def train(*, method, **options):
        if method == ("mixstyle",):
            raise KeyboardInterrupt
        return afield.train(method=method, **options)

    monkeypatch.setattr(cell_module, "train", train)
    file, out = recipe("erm", "mixstyle"), tmp_path / "out"
    result = cli("bench", file, "--data", domains, "--out", out, "--tasks=day")

    table = (out / "tables/mine_day.md").read_text(encoding="utf-8")
    assert result.status == 130
    assert "| mixstyle | missing |" in table and "| erm | missing |" not in table


def test_a_failed_cell_is_reported_and_the_rest_go_on(cli, recipe, domains, tmp_path):
    bad = {"method": "mixstyle", "settings": {"mixstyle.sites": [9]}}
    result = cli("bench", recipe(bad, "erm"), "--data", domains, "--out", tmp_path, "--tasks=day")

    assert result.status == 1
    assert "| mixstyle | missing |" in result.out and "| erm | missing |" not in result.out
    assert f"{tmp_path / 'cells/mixstyle/day/seed-0'}: This backbone has style sites" in result.err


def test_own_methods_run_beside_the_rest_and_a_faulty_one_is_tried_again(recipe, domains, tmp_path):
    faults = ["a slip"]

    class Shrink(afield.Method):
        class Config(afield.Method.Config):
            weight: float = 0.1

        def forward(self, step):
            if step.index == 2 and faults:
                raise ValueError(faults.pop())
            return {"norm": self.config.weight * step.main.features.square().mean()}

    asked = {"methods": [Shrink, "erm"], "tasks": "day", "settings": {"shrink.weight": 2}}
    first = afield.bench(recipe(), data=domains, out=tmp_path, **asked)
    assert first.failed == {tmp_path / "cells/shrink/day/seed-0": "ValueError: a slip"}
    assert list(first.runs) == [("erm", "day", 0)]

    second = afield.bench(recipe(), data=domains, out=tmp_path, **asked)
    own, plain = second.runs.values()
    assert not second.failed and support.weights(own) != support.weights(plain)
    assert "[shrink]\nweight = 2.0" in (own / "config.toml").read_text()


def test_other_settings_are_refused_and_nothing_changes(cli, recipe, domains, tmp_path):
    out = tmp_path / "out"
    command = ("--data", domains, "--out", out, "--tasks=day")
    assert cli("bench", recipe(), *command, "--set=train.precision=fp32").status == 0
    before = stamps(out)

    for extra, cause in (
        (["--set=train.precision=fp32", "--set=train.steps=5"], "train.steps = 4, and now it"),
        ([], "train.precision = fp32, and now it would be auto"),
    ):
        refused = cli("bench", recipe("mixstyle", "erm"), *command, *extra)
        assert refused.status == 2 and cause in refused.err
    assert stamps(out) == before

    incidental = ("--set=train.precision=fp32", "--set=train.checkpoint_seconds=5")
    assert "0 of 1 cells are left" in cli("bench", recipe(), *command, *incidental).err
    (out / "cells/erm/day/seed-0.json").unlink()
    assert "has no record of" in cli("bench", recipe(), *command, *incidental).err


def test_a_table_never_comes_from_data_that_have_since_changed(recipe, domains, tmp_path):
    data = shutil.copytree(domains, tmp_path / "data")
    asked = {"data": data, "out": tmp_path / "out", "tasks": "day"}
    first = afield.bench(recipe(), **asked)
    one, other = (min(folder.iterdir()) for folder in sorted((data / "day").iterdir())[:2])
    content, relabelled = one.read_bytes(), other.with_name(f"moved{one.suffix}")

    for path, written in ((one, other.read_bytes()), (relabelled, content), (None, None)):
        one.unlink()
        if path:
            path.write_bytes(written)
        with pytest.raises(afield.UserError, match="added, removed or changed"):
            afield.bench(recipe(), **asked)
        relabelled.unlink(missing_ok=True)
        one.write_bytes(content)
    assert afield.bench(recipe(), **asked).runs == first.runs


def test_narrowed_benches_share_cells_and_keep_their_own_tables(recipe, domains, tmp_path):
    file, place = recipe("erm", "mixstyle"), {"data": domains, "out": tmp_path, "tasks": "day"}
    one = afield.bench(file, methods="erm", **place)
    other = afield.bench(file, methods="mixstyle", **place)
    cells = stamps(tmp_path / "cells")
    both = afield.bench(file, **place)

    assert stamps(tmp_path / "cells") == cells
    for found, rows in ((one, ["erm"]), (other, ["mixstyle"]), (both, ["erm", "mixstyle"])):
        lines = found.files[1].read_text().splitlines()
        assert [line["row"] for line in csv.DictReader(lines)] == rows


def test_a_cell_that_another_bench_holds_is_left_to_it(recipe, plan, monkeypatch):
    held, free = plan(recipe("erm", "mixstyle"), tasks="day").cells
    held.folder.parent.mkdir(parents=True)
    lock = FileLock(held.folder.with_name(".seed-0.lock"), thread_local=False)
    lock.acquire()
    order, acquire = [], FileLock.acquire

    def train(*, out, **options):
        order.append((out, lock.is_locked))

    def let_go_once_waited_for(self, **options):
        if options.get("blocking", True):
            lock.release()
        return acquire(self, **options)

    monkeypatch.setattr(FileLock, "acquire", let_go_once_waited_for)
    monkeypatch.setattr(cell_module, "train", train)
    cell_module.run_cells([held, free])
    assert order == [(free.folder, True), (held.folder, False)]


def test_dry_run_lists_cells_and_says_where_its_time_comes_from(cli, recipe, domains, tmp_path):
    out = tmp_path / "out"
    command = ("bench", recipe("erm", "dsn", "fixmatch"), "--data", domains, "--out", out)
    fresh = cli(*command, "--dry-run")
    assert fresh.status == 0 and not out.exists()
    assert fresh.out.count("to run") == 9 and "a few steps were timed just now" in fresh.out
    assert "Not counted" not in fresh.out

    cli(*command, "--methods=erm", "--tasks=day")
    record = out / "cells/erm/day/seed-0.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"seconds": 600}))
    later = cli(*command, "--methods=erm", "--dry-run")
    assert "2 of 3 cells are left. Expect about 20 min" in later.out
    assert "keep those cells' pace" in later.out and "timed just now" not in later.out


@pytest.mark.parametrize(
    ("name", "late", "costly"),
    [("neophile", {"neophile.every": 50}, "styled"), ("dsn", {"dsn.warmup": 0.9}, "difference")],
)
def test_dry_run_times_the_costly_steps_of_a_method_that_starts_late(
    name, late, costly, cli, recipe, domains, tmp_path, monkeypatch
):
    method = known_methods([])[name]
    terms, forward = [], method.forward

    def noting(self, step):
        losses = forward(self, step)
        terms.append(set(losses))
        return losses

    monkeypatch.setattr(method, "forward", noting)
    cli("bench", recipe(name, settings=late), "--data", domains, "--out", tmp_path, "--dry-run")
    timed = terms[1:]  # the clock starts after the first step
    assert timed and all(costly in names for names in timed)


def test_dry_run_owns_up_to_what_it_cannot_time(cli, recipe, domains, tmp_path):
    file = recipe(settings={"train.steps": 1})
    result = cli("bench", file, "--data", domains, "--out", tmp_path, "--dry-run")
    assert "could not be timed: erm." in result.out and "Expect" not in result.out


@pytest.mark.parametrize("name", ["pacs-short", "generalize", "adapt"])
def test_built_in_recipes_run_on_ones_own_domains(name, domains, tmp_path):
    tiny = {"model.backbone": "digits", "model.image_size": 16}
    settings = tiny | {"train.steps": 2, "train.batch_size": 8}
    found = afield.bench(name, data=domains, out=tmp_path, tasks="dusk", seeds=0, settings=settings)
    assert len(found.runs) > 1 and not found.failed
    assert all(afield.Run(run).metrics["images"] == 30 for run in found.runs.values())


def test_the_manuals_recipe_is_valid(domains, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/bench.md").read_text(encoding="utf-8")
    tables = [block.split("```")[0] for block in page.split("```toml\n")[1:]]
    (suite,) = (table for table in tables if "[[parts]]" in table)
    (tmp_path / "suite.toml").write_text(suite, encoding="utf-8")
    assert [part.bench for part in read_suite(str(tmp_path / "suite.toml")).parts] == ["digits"]
    tables.remove(suite)
    (tmp_path / "mine.toml").write_text("\n".join(tables), encoding="utf-8")
    for name, style in (("berlin", "day"), ("lagos", "dusk"), ("lima", "night")):
        (tmp_path / "photos").mkdir(exist_ok=True)
        (tmp_path / "photos" / name).symlink_to(domains / style)
    monkeypatch.chdir(tmp_path)

    planned = plan_bench("mine.toml", Path("photos"), Path("out"))
    check_plan(planned)
    assert planned.seeds["lima"] == [0, 1, 2, 3, 4] and planned.recipe.search
