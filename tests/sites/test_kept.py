"""What labels taught is kept."""

import json
import os
import shutil

import pytest

import afield
from afield._apps.label.command import open_session
from afield._labels.store import LabelStore
from afield._readers.moved import load_dataset
from afield._store.card import load_card
from afield._store.model import load_model
from places import (
    accuracy_at,
    fill_in,
    labelled,
    rows_in,
    shipped,
    truth_of,
    unseen,
    write_site,
    write_table,
)
from support import CLASSES, quick_train


def answers(run, place, **options):
    return [row.label for row in afield.load(run).predict(unseen(place)[0], **options)]


def test_only_labels_can_teach_these_sites(field):
    assert accuracy_at(field.first, "north") < 0.4 < 0.95 < accuracy_at(field.taught, "north")
    assert accuracy_at(field.moved, "south") < 0.7 < 0.95 < accuracy_at(field.both, "south")


def test_a_shipped_model_takes_in_more_of_its_site(field, tmp_path, cli):
    more = write_site(tmp_path / "next-month", "north", 60, first=500)
    result = cli("adapt", field.shipped, "--target", more, "--out", out := tmp_path / "new")
    assert afield.load(out).sites == ["sources", "north"]
    assert answers(out, "north") == answers(field.taught, "north")
    assert "no labels" not in result.out and "60 earlier labels" in result.out
    assert afield.Run(out).metrics["guarantee"] == afield.Run(field.taught).metrics["guarantee"]


def test_a_shipped_model_asks_for_no_label_that_it_has_learnt(field, adapt):
    run, learnt = (
        adapt(field.shipped, target=field.north).path,
        rows_in(field.taught / "labels.csv"),
    )
    asked = rows_in(run / "to-label.csv") | rows_in(run / "to-teach.csv")
    assert len(asked) == 60 and learnt.keys().isdisjoint(asked)
    queue = open_session(run).queues["target"]
    assert learnt.keys().isdisjoint(queue.images[own.digest].path for own in queue.lease("tab"))
    fill_in(run / "to-label.csv", 15)
    measured = adapt(run).metrics["measured"]
    assert (measured["images"], measured["skipped"]) == (15, 0)


def test_evaluate_keeps_answers_that_are_too_few_to_measure(field, copy_of, adapt, tmp_path, cli):
    run = copy_of(field.first)
    assert cli("evaluate", run, fill_in(run / "to-label.csv", 9, tmp_path / "l.csv")).status == 0
    assert (
        len(rows_in(run / "labels.csv")) == 9 and afield.Run(run).metrics["verdict"] != "measured"
    )


def test_a_part_of_the_runs_own_target_keeps_every_label(field, adapt, tmp_path):
    (part := tmp_path / "part").mkdir()
    for file in sorted(field.north.iterdir())[:30]:
        shutil.copy(file, part)
    new = adapt(field.taught, target=part)
    assert new.metrics["sites"]["north"]["labels"] == len(rows_in(new.path / "labels.csv")) == 60
    assert answers(new, "north") == answers(field.taught, "north")


def test_each_site_keeps_its_accuracy_and_a_return_draws_on(field, adapt):
    back = adapt(field.both, target=field.north)
    for run in (field.both, back):
        assert min(accuracy_at(run, place) for place in ("home", "north", "south")) > 0.95
    asked = rows_in(back.path / "to-label.csv")
    assert len(asked) == 60 and asked.keys().isdisjoint(rows_in(back.path / "labels.csv"))
    fill_in(back.path / "to-label.csv", 15)
    metrics = adapt(back).metrics
    assert metrics["adapted"]["random_labels"] == metrics["measured"]["images"] == 75
    assert metrics["sites"]["south"] == afield.Run(field.both).metrics["sites"]["south"]


def test_a_shipped_model_keeps_one_site_as_it_learns_another(field, adapt, tmp_path):
    labels = labelled(tmp_path / "l.csv", sorted(field.south.iterdir())[:30])
    new = adapt(field.shipped, target=field.south, labels=labels)
    assert min(accuracy_at(new, place) for place in ("home", "north", "south")) > 0.95


@pytest.mark.parametrize("method", ["erm", "probe"])
def test_a_head_that_cannot_adapt_by_itself_is_where_a_site_starts(method, field, adapt, tmp_path):
    run = quick_train(field.home, tmp_path / "run", method=method, steps=30)
    new = adapt(run, target=field.south)
    assert answers(new, "south", site="south") == answers(run, "south")
    assert "the one that was trained" in " ".join(new.metrics["head"]["notes"])


def test_the_settings_of_lda_hold_at_later_sites(field, adapt, tmp_path):
    def fitted(run):
        return load_model(run.path, load_card(run.path))[0]

    settings = {"lda.shrinkage": 0.77, "lda.rounds": 0}
    run = quick_train(field.home, tmp_path / "run", method="lda", settings=settings)
    new = adapt(shipped(adapt(run, target=field.north), tmp_path / "sent"), target=field.south)
    assert fitted(new).state.hyperparameters["shrinkage"] == pytest.approx(0.77)
    assert answers(new, "south", site="south") == answers(run, "south")


@pytest.mark.parametrize("names_the_target", [False, True])
def test_labels_follow_their_images_when_files_are_renumbered(
    field, adapt, tmp_path, names_the_target
):
    site = shutil.copytree(field.north, tmp_path / "site")
    run = adapt(field.first, target=site).path
    fill_in(run / "to-label.csv", 40)
    run = adapt(run).path
    gone, *files = sorted(site.iterdir())
    gone.unlink()
    for n, file in enumerate(files):
        file.rename(site / f"{n:04}.png")
    new = adapt(run, target=site if names_the_target else None)
    rows = rows_in(new.path / "labels.csv")
    assert len(rows) >= 39 and all(truth_of(path) == label for path, label in rows.items())
    assert new.metrics["adapted"]["labels"] == 40 and accuracy_at(new, "north") > 0.95


def test_no_row_names_the_image_that_took_a_labelled_ones_name(field, adapt, tmp_path):
    run = adapt(field.first, labels=labelled(tmp_path / "l.csv", sorted(field.north.iterdir())[:3]))
    stray = write_site(tmp_path / "stray", "north", 3, first=500)
    run = adapt(run, labels=labelled(tmp_path / "l.csv", (strays := sorted(stray.iterdir()))[:2]))
    strays[1].replace(strays[0])
    run = adapt(adapt(run, target=field.south))
    rows = rows_in(run.path / "labels.csv")
    assert len(rows) == run.metrics["sites"]["north"]["labels"] == 5
    assert [own == truth_of(path) for path, own in rows.items() if os.path.exists(path)] == [
        True
    ] * 4


def test_a_moved_project_keeps_the_labels_of_deleted_images(field, adapt, tmp_path):
    site = write_site(tmp_path / "old/site", "north", 30, first=500)
    labels = labelled(tmp_path / "l.csv", files := sorted(site.iterdir())[10:22])
    afield.adapt(field.first, target=site, labels=labels, out=tmp_path / "old/run")
    files[0].unlink()
    assert (
        len(rows_in(adapt((tmp_path / "old").rename(tmp_path / "new") / "run").path / "labels.csv"))
        == 12
    )


def test_the_page_knows_what_a_spreadsheet_answered(field, copy_of):
    run = copy_of(field.first)
    filled = {path for path, own in rows_in(fill_in(run / "to-label.csv", 30)).items() if own}
    queue = open_session(run).queues["target"]
    assert {queue.images[digest].path for digest in queue.labels} == filled
    assert queue.progress()["measured"][-1]["images"] == 30
    assert filled.isdisjoint(queue.images[offer.digest].path for offer in queue.lease("tab"))


def test_watch_knows_what_evaluate_measured(field, copy_of, tmp_path, cli):
    run = copy_of(field.first)
    labels = fill_in(run / "to-label.csv", 50, tmp_path / "copy.csv")
    measured = json.loads(cli("evaluate", run, labels, "--json").out)["accuracy"]
    (batch,) = afield.watch(run, write_site(tmp_path / "more", "north", 40, 500))["batches"]
    assert batch["estimate"]["accuracy"] == measured < 0.5
    assert "measured on 50 labels" in batch["notes"][0]


def test_a_worse_head_is_refused_and_its_labels_are_kept(field, adapt, tmp_path, monkeypatch):
    from afield._tasks.classification.update import Update

    def spoilt(self, unseen=None, after=Update.after):
        model = after(self, unseen)
        is_new = len(self.labels.rows) > 60
        return (
            model._replace(head=model.head._replace(weight=-model.head.weight)) if is_new else model
        )

    monkeypatch.setattr(Update, "after", spoilt)
    new = adapt(field.taught, labels=fill_in(field.taught / "to-label.csv", 20, tmp_path / "l.csv"))
    assert "The old head stays" in " ".join(new.metrics["head"]["notes"])
    assert answers(new, "north") == answers(field.taught, "north")
    assert len(rows_in(new.path / "labels.csv")) == 80


def test_labels_csv_may_be_edited_by_hand(field, copy_of, adapt):
    run = copy_of(field.taught)
    (changed, was), (dropped, _), (emptied, _), *rest = rows_in(run / "labels.csv").items()
    other, added = "rings" if was != "rings" else "down", next(iter(rows_in(run / "to-teach.csv")))
    rows = [(added, truth_of(added).upper()), *rest[::-1], (emptied, ""), (changed, other)]
    text = write_table(run / "labels.csv", rows).read_text("utf-8")
    (run / "labels.csv").write_text(text.replace(",", ";"), "utf-8-sig")  # as Excel may save it
    new = adapt(run)
    assert rows_in(new.path / "labels.csv") == {
        added: truth_of(added),
        changed: other,
        **dict(rest),
    }
    # The two that were taken back are holes in the draw, and the new one is not of it.
    assert (new.metrics["measured"]["images"], new.metrics["measured"]["skipped"]) == (58, 2)
    assert dropped in rows_in(new.path / "to-label.csv")


def labels_in(run):
    store = LabelStore.open(run, load_dataset(run / "images.json"), CLASSES)
    return {own.path: own.label for own in store.teaching().values()}


@pytest.mark.parametrize("left", ["", "path,label\n", "path\n{}\n", "path,label\n{},\n"])
def test_a_table_that_was_saved_empty_takes_no_label_back(field, copy_of, capsys, left):
    before = rows_in(file := copy_of(field.taught) / "labels.csv")
    file.write_text(left.format(min(before)), "utf-8")
    assert labels_in(file.parent) == before
    assert "has lost all of its 60 labels" in capsys.readouterr().err


def test_a_row_that_gives_no_label_is_named(field, copy_of, capsys):
    before = rows_in(file := copy_of(field.taught) / "labels.csv")
    twice, mistyped = [*rows_in(file.parent / "to-label.csv")][:2]
    write_table(file, [*before.items(), (twice, "rings;down"), (f"{mistyped}g", "down")])
    assert labels_in(file.parent) == before
    said = capsys.readouterr().err
    assert f"{twice} (rings;down)" in said and f"{mistyped}g" in said
