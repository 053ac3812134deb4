"""Both tasks through the whole job."""

import csv
import io
import json
import shutil

import numpy as np
import pytest
import torch
from sklearn import linear_model, metrics

import afield
import support
from afield._heads.base import Source
from afield._heads.ridge import Ridge
from afield._labels.posterior import censored, correction, logistic
from afield._settings import TrainConfig
from afield._store.card import load_card
from afield._tasks.linear.scheme import Held
from afield._tasks.table import TASKS
from shades import FROZEN, TAGS, draw, fill_in, trained, write_table

MAIN = {"multilabel": "macro_f1", "regression": "mae"}


@pytest.fixture(scope="module", params=MAIN)
def made(request, tmp_path_factory):
    """The task, its run, the run after 30 random labels, the site's labels, and a test."""
    root = tmp_path_factory.mktemp(request.param)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AFIELD_CACHE", str(root / "cache"))
        run, site, test = trained(root, request.param)
        labels = fill_in(run.path / "to-label.csv", site, 30, root / "to-label.csv")
        yield request.param, run, afield.adapt(run, labels=labels, out=root / "taught"), site, test


def test_labels_teach_and_measure(made):
    task, run, taught, _, test = made
    assert (run.metrics["task"], run.metrics["verdict"]) == (task, "unknown")
    figure = taught.metrics["measured"]
    assert (figure["how"], figure["images"]) == ("cross-validation", 30)
    before, after = (afield.load(own).evaluate(test) for own in (run, taught))
    assert figure["low"] <= after[MAIN[task]] <= figure["high"]
    if task == "multilabel":
        assert after["macro_f1"] >= max(before["macro_f1"], 0.95)
        assert after["per_class"].keys() == {*TAGS}
    else:
        assert after["mae"] < 6 < 30 < before["mae"] and before["spearman"] > 0.9
        assert before["coverage"] > 0.9 and after["coverage"] > 0.75


def test_a_level_is_unknown_until_labels_set_it(made, cli):
    task, run, taught, _, test = made
    if task == "regression":
        assert all(row.review for row in afield.load(run).predict(test))
        assert sum(bool(row.review) for row in afield.load(taught).predict(test)) < 10
        assert "level of its values there is unknown" in (run.path / "report.html").read_text()
        both = (afield.load(run).predict(test, site=site) for site in ("sources", "dim"))
        assert all(ours.value == theirs.value for ours, theirs in zip(*both, strict=True))
    header, *rows = csv.reader(io.StringIO(cli("predict", taught.path, test).out))
    first = afield.load(taught).predict(test)[0]
    if task == "regression":
        assert header == ["path", "value", "low", "high", "error", "review"]
        assert [*map(float, rows[0][1:4])] == pytest.approx([first.value, first.low, first.high])
    else:
        assert header == ["path", "label", "confidence", "error", "review"]
        assert rows[0][1] == first.label == ";".join(first.labels)


def test_chosen_labels_measure_nothing(made, tmp_path):
    _, run, _, site, _ = made
    labels = fill_in(run.path / "to-teach.csv", site, 20, tmp_path / "to-teach.csv")
    found = afield.adapt(run, labels=labels, out=tmp_path / "run").metrics
    assert (found["verdict"], found["sites"]["dim"]["labels"]) == ("unknown", 20)


def test_a_targets_labels_change_no_weight(made, tmp_path):
    task, run, _, site, _ = made
    (tmp_path / "tables").mkdir()
    target = write_table(tmp_path / "tables/dim.csv", site.items())
    again = afield.train(run.path.parent / "lab.csv", target=target, out=tmp_path / "run", **FROZEN)
    assert support.weights(again) == support.weights(run)
    assert again.metrics["measured"]["score"] == again.metrics[MAIN[task]]


def test_a_shipped_model_keeps_its_site_and_never_scores_what_it_learnt(made, tmp_path):
    task, _, taught, site, test = made
    (shipped := tmp_path / "shipped").mkdir()
    for name in ("model.json", "model.safetensors"):
        shutil.copy(taught.path / name, shipped)
    draw(tmp_path / "more", task, 40, seed=5, dim=True)
    draw(tmp_path / "other", task, 40, seed=6)
    later = afield.adapt(
        shipped, target=[tmp_path / "more", tmp_path / "other"], out=tmp_path / "b"
    )
    assert afield.load(later).sites == ["sources", "dim", "other"]
    before, after = (afield.load(own).evaluate(test)[MAIN[task]] for own in (taught, later))
    assert after == pytest.approx(before)
    whole = write_table(tmp_path / "whole.csv", site.items())
    assert afield.load(later).evaluate(whole)["images"] == len(site) - 30


def test_evaluate_makes_a_random_draw_the_verdict(made, tmp_path, cli):
    _, run, _, site, _ = made
    copy = shutil.copytree(run.path, tmp_path / "run")
    assert cli("evaluate", copy, fill_in(copy / "to-label.csv", site, 20)).status == 0
    assert afield.Run(copy).metrics["measured"]["images"] == 20
    assert "20 random images" in (copy / "report.html").read_text()


def test_onnx_watch_and_compare(made, tmp_path, cli):
    task, run, taught, _, test = made
    file, images = afield.export(taught, out=tmp_path / "m.onnx"), [test, run.path.parent / "lab"]
    for ours, theirs in zip(*(afield.load(o).predict(images) for o in (taught, file)), strict=True):
        assert (ours.labels, ours.review) == (theirs.labels, theirs.review)
        assert (ours.value, ours.high) == pytest.approx((theirs.value, theirs.high), abs=0.05)
    scores = [afield.load(own).evaluate(test)[MAIN[task]] for own in (taught, file)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-3)
    gap = afield.compare([run, file], on=test)["differences"][0]
    assert gap["high"] < 0 if task == "regression" else gap["macro_f1"] >= 0

    other = support.write_domain(tmp_path / "day")
    result = cli("watch", taught.path, test, other, "--json", "--out", tmp_path / "watch.html")
    like, unlike = json.loads(result.out)["batches"]
    assert (like["status"], like["verdict"]) == ("same", "measured")
    assert (result.status, unlike["status"], unlike["verdict"]) == (3, "shifted", "unknown")


@pytest.mark.parametrize("method", ["mixstyle", "neophile"])
def test_the_loop_learns_them(made, method, tmp_path):
    task, run = made[:2]
    options = FROZEN | {"method": method, "steps": 60, "batch_size": 16, "task": task}
    found = afield.train(run.path.parent / "lab.csv", out=tmp_path / "run", **options).metrics
    assert found["mae"] < found["constant"] / 2 if task == "regression" else found["map"] > 0.9


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "fixmatch"}, "guesses one class"),
        ({"method": "lda"}, "lda is for --task classify"),
        ({"open_set": True}, "--open-set is for classes"),
        ({"max_error": 0.1}, "--max-error is for classes"),
    ],
)
def test_what_needs_classes_is_refused(made, options, cause, tmp_path):
    with pytest.raises(afield.UserError, match=cause):
        source = made[1].path.parent / "lab.csv"
        afield.train(source, task=made[0], out=tmp_path / "run", **FROZEN | options)


def test_a_card_with_no_rule_is_damaged(made, tmp_path):
    copy = shutil.copytree(made[2].path, tmp_path / "run")
    card = load_card(copy).model_copy(update={"thresholds": [], "values": None})
    (copy / "model.json").write_text(card.model_dump_json())
    with pytest.raises(afield.UserError, match="damaged"):
        afield.load(copy)


def test_bench_has_their_scores(made, tmp_path):
    task, run = made[:2]
    (recipe := tmp_path / "bench.toml").write_text(
        f"""format = 1
        seeds = [0]
        commonest = true
        rows = [{{ method = "auto" }}]
        settings.train.task = "{task}"
        settings.model = {{ backbone = "digits", image_size = 16 }}
        tasks = [{{ name = "dim", sources = ["lab.csv"], test = ["test.csv"] }}]"""
    )
    result = afield.bench(recipe, data=run.path.parent, out=tmp_path / "out")
    score = afield.Run(*result.runs.values()).metrics[MAIN[task]]
    (table,) = (tmp_path / "out").rglob("*.md")
    shown = f"{score:.3g}" if task == "regression" else f"{100 * score:.1f}"
    assert f"| auto | {shown} |" in table.read_text() and "constant answer" in table.read_text()


def test_ridge_leaves_out_what_is_missing():
    random = np.random.default_rng(0)
    rows, labels = random.normal(3, 1, (40, 5)), random.normal(size=(40, 2))
    labels[:15, 1] = np.nan
    found = Ridge(Ridge.Config(penalty=0.5)).fit(Source(rows, labels, ["a", "b"])).linear_
    for column, kept in enumerate((slice(None), slice(15, None))):
        alpha = 0.5 * rows.var(0).mean() * len(rows[kept])
        theirs = linear_model.Ridge(alpha).fit(rows[kept], labels[kept, column])
        np.testing.assert_allclose(found.logits(rows)[:, column], theirs.predict(rows), atol=1e-4)


def test_an_uncertain_tag_has_no_gradient():
    logits = torch.zeros(1, 2, requires_grad=True)
    targets = torch.tensor([[1, torch.nan]])
    TASKS["multilabel"].torch_side.loss(logits, targets, "mean", config=TrainConfig()).backward()
    assert logits.grad.tolist() == [[-0.25, 0]]


@pytest.mark.parametrize("loss", [logistic, censored(0, 1)])
def test_a_correction_is_where_the_posterior_peaks(loss):
    random = np.random.default_rng(0)
    rows, outputs = random.normal(size=(30, 4)), random.normal(size=(30, 1))
    labels = random.choice([0, 0.5, 1], (30, 1))
    found, _ = correction(rows, outputs, labels, loss, np.array([2, 3, 0]))

    def total(weight):
        return loss(outputs + rows @ weight + found.bias, labels)[0].sum() + (weight**2).sum() / 8

    nearby = (found.weight + random.normal(0, 0.02, (4, 1)) for _ in range(20))
    assert total(found.weight) < min(map(total, nearby))


def test_the_scores_of_tags_are_scikit_learns():
    random = np.random.default_rng(0)
    truths = (random.random((60, 3)) < 0.3).astype(float)
    probabilities = (0.3 * truths + 0.7 * random.random((60, 3))).round(1)
    held = Held({"tags": probabilities > 0.5, "probabilities": probabilities}, truths)
    found = TASKS["multilabel"].scheme.scores(held, TAGS)
    assert found["map"] == pytest.approx(metrics.average_precision_score(truths, probabilities))
    f1 = metrics.f1_score(truths, probabilities > 0.5, average="macro")
    assert found["macro_f1"] == pytest.approx(f1)
