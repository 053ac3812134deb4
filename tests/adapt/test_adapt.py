import csv
import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import afield
from support import CLASSES, SIDE, quick_train, weights, write_domain, write_flat

STORED = Path(__file__).parents[1] / "stored/1"


def accuracy(run, truths):
    return np.mean([row.label == truths[row.path] for row in afield.load(run).predict([*truths])])


def listed(table):
    with open(table, newline="") as file:
        return [row["path"] for row in csv.DictReader(file)]


def bare(run, folder):
    folder.mkdir()
    for name in ("model.json", "model.safetensors"):
        shutil.copy(Path(run) / name, folder)
    return folder


def test_a_few_chosen_labels_mend_the_model_and_measure_nothing(site, filled, tmp_path, cli):
    run, truths = site
    before = {file: file.read_bytes() for file in run.iterdir()}
    labels = filled(run / "to-teach.csv", 12, truths)
    result = cli("adapt", run, "--labels", labels, "--out", out := tmp_path / "new")
    assert result.status == 0 and "afield label" in result.out
    assert accuracy(run, truths) < 0.4 and accuracy(out, truths) > 0.95
    metrics = afield.Run(out).metrics
    assert metrics["verdict"] != "measured" and metrics["adapted"]["random_labels"] == 0
    taught = set(listed(out / "labels.csv"))
    assert len(taught) == 12 and {truths[path] for path in taught} == {*CLASSES}
    assert taught.isdisjoint(listed(out / "to-teach.csv") + listed(out / "to-label.csv"))
    assert {file: file.read_bytes() for file in run.iterdir()} == before
    with pytest.raises(afield.UserError, match="cannot score"):
        afield.load(out).evaluate(labels)


@pytest.mark.report
def test_random_labels_teach_and_measure_and_rounds_add_up(site, filled, tmp_path):
    run, truths = site
    first = afield.adapt(run, labels=filled(run / "to-label.csv", 30, truths), out=tmp_path / "a")
    measured = first.metrics["measured"]
    assert (first.metrics["verdict"], measured["how"]) == ("measured", "cross-validation")
    assert (
        measured["images"] == 30 and measured["low"] <= accuracy(first, truths) <= measured["high"]
    )
    assert "cross-validation" in (first.path / "report.html").read_text("utf-8")
    more = filled(first.path / "to-label.csv", 10, truths)
    second = afield.adapt(first, labels=more, out=tmp_path / "b")
    assert second.metrics["measured"]["images"] == second.metrics["adapted"]["labels"] == 40
    at_once = afield.adapt(run, labels=second.path / "labels.csv", out=tmp_path / "c")
    assert [row.confidence for row in afield.load(second).predict([*truths])] == pytest.approx(
        [row.confidence for row in afield.load(at_once).predict([*truths])], abs=0.02
    )


def test_labels_that_mean_nothing_do_not_measure_well(site, filled, tmp_path):
    run, truths = site
    noise = dict(zip(truths, np.random.default_rng(0).choice(CLASSES, 150), strict=True))
    adapted = afield.adapt(run, labels=filled(run / "to-label.csv", 90, noise), out=tmp_path / "a")
    assert adapted.metrics["measured"]["low"] < 1 / 3 < adapted.metrics["measured"]["high"]


def test_a_bare_model_adapts_with_no_label_and_no_source(tmp_path):
    source = write_domain(tmp_path / "day", count=20)
    run = quick_train(source, tmp_path / "run", method="lda")
    truths = write_flat(tmp_path / "fog", "day")
    for path in truths:
        Image.blend(Image.open(path), Image.new("RGB", (SIDE, SIDE), "white"), 0.8).save(path)
    shutil.rmtree(source)
    adapted = afield.adapt(bare(run, tmp_path / "m"), target=tmp_path / "fog", out=tmp_path / "new")
    assert accuracy(adapted, truths) > max(accuracy(run, truths) + 0.2, 0.9)


def test_a_targets_own_labels_change_no_weight(site, domains, tmp_path):
    (flat := tmp_path / "flat").mkdir()
    for file in domains.glob("dusk/*/*.png"):
        shutil.copy(file, flat)
    scored = afield.adapt(site[0], target=domains / "dusk", out=tmp_path / "a")
    assert weights(scored) == weights(afield.adapt(site[0], target=flat, out=tmp_path / "b"))
    assert scored.metrics["measured"]["how"] == "all"


@pytest.mark.parametrize("method", ["mixstyle", "neophile", "dsn", "svb", "prototypes"])
def test_any_classifier_learns_a_new_class(method, domains, tmp_path):
    options = {"target": domains / "night", "method": method, "steps": 8}
    run = quick_train([domains / "day", domains / "dusk"], tmp_path / "run", **options)
    truths = write_flat(tmp_path / "site", classes=[*CLASSES, "slant"], count=60)
    (tmp_path / "l.csv").write_text(
        "\n".join(["path,label", *map(",".join, [*truths.items()][:16])])
    )
    new = afield.adapt(
        run, target=tmp_path / "site", labels=tmp_path / "l.csv", out=tmp_path / "new"
    )
    assert afield.load(new).classes == [*CLASSES, "slant"] and accuracy(new, truths) > 0.9
    assert new.metrics["adapted"]["new_classes"] == ["slant"]


def test_a_typing_mistake_is_questioned_and_another_spelling_is_not(site, tmp_path):
    run, truths = site
    first, second, *_ = truths
    (table := tmp_path / "l.csv").write_text(f"path,label\n{first},ACROSS\n{second},rigns")
    with pytest.raises(afield.UserError, match=r"'rigns'.*looks like 'rings'.*--new-class"):
        afield.adapt(run, labels=table, out=tmp_path / "a")
    assert not (tmp_path / "a").exists()
    meant = afield.adapt(run, labels=table, new_classes="rigns", out=tmp_path / "a")
    assert afield.load(meant).classes == [*CLASSES, "rigns"]


def test_a_format_1_model_learns_from_labels_and_says_what_it_cannot(tmp_path):
    model, night = bare(STORED / "finished", tmp_path / "model"), STORED / "images/night"
    run = afield.adapt(model, target=night, labels=night, out=tmp_path / "run")
    assert "format 1" in run.metrics["head"]["notes"][0]
    assert all(row.label == Path(row.path).parent.name for row in afield.load(run).predict(night))


def test_evaluate_overrules_the_estimate_but_not_with_chosen_images(site, filled, tmp_path, cli):
    run, truths = shutil.copytree(site[0], tmp_path / "run"), site[1]
    before = afield.Run(run).metrics
    assert "chosen to teach" in cli("evaluate", run, filled(run / "to-teach.csv", 20, truths)).err
    assert afield.Run(run).metrics == before
    result = cli("evaluate", run, filled(run / "to-label.csv", 60, truths))
    after = afield.Run(run).metrics
    assert "The estimate was wrong" in result.err and after["estimate"] == before["estimate"]
    assert (after["verdict"], after["measured"]["estimate_held"]) == ("measured", False)


def test_of_random_and_chosen_labels_together_only_the_random_measure(site, filled, tmp_path, cli):
    run, truths = shutil.copytree(site[0], tmp_path / "run"), site[1]
    random, chosen = (
        filled(run / name, 30, truths).read_text().splitlines()
        for name in ("to-label.csv", "to-teach.csv")
    )
    (both := run / "both.csv").write_text("\n".join(dict.fromkeys(random + chosen)))
    assert "were chosen to teach" in cli("evaluate", run, both).err
    assert 30 <= afield.Run(run).metrics["measured"]["images"] <= 36


def test_review_is_set_from_labels_and_is_the_same_in_onnx(site, filled, tmp_path, cli):
    run, truths = site
    labels = filled(run / "to-label.csv", 80, truths)
    new = afield.adapt(run, labels=labels, max_error=0.2, recall={"Rings": 0.8}, out=tmp_path / "a")
    rule = json.loads((new.path / "model.json").read_text())["review"]
    assert (rule["guarantee"]["max_error"], rule["guarantee"]["recall"]) == (0.2, {"rings": 0.8})
    assert rule["unsure_below"] <= 1 and list(rule["floors"]) == ["rings"]
    noise = np.random.default_rng(0).integers(0, 256, (2, SIDE, SIDE, 3), np.uint8)
    images = np.stack([*map(Image.open, truths), *noise, 0 * noise[0], 0 * noise[0] + 255])
    found = afield.load(new).predict(images)
    assert [row.review for row in found[-4:]] == ["unfamiliar"] * 4
    assert sum(row.review == "unfamiliar" for row in found[:-4]) <= 7
    session = onnxruntime.InferenceSession(afield.export(new))
    marks = session.run(["review"], {"images": images})[0]
    assert [(None, "unsure", "unfamiliar")[n] for n in marks] == [row.review for row in found]
    header, row, *_ = cli("predict", new.path, next(iter(truths)), "--details").out.splitlines()
    assert header == "path,label,confidence,error,review,p_across,p_down,p_rings"
    assert sum(map(float, row.split(",")[-3:])) == pytest.approx(1, abs=1e-4)


def test_what_cannot_be_adapted_gets_one_message(site, trained, tmp_path, cli):
    for arguments, message in (
        ((trained,), "--target"),
        ((STORED / "matcher",), "only a classifier"),
        ((site[0], "--max-error", 5), "between 0 and 1"),
        ((site[0], "--recall", "ring=0.9"), "Did you mean 'rings'"),
    ):
        result = cli("adapt", *arguments, "--out", tmp_path / "new")
        assert result.status == 2 and message in result.err
    assert not (tmp_path / "new").exists()


def test_a_head_that_was_told_to_ignore_one_target_ignores_the_next(domains, tmp_path):
    options = {"method": "lda", "freeze": True, "settings": {"lda.rounds": 0, "lda.views": 0}}
    run = quick_train(domains / "day", tmp_path / "run", target=domains / "dusk", **options)
    adapted = afield.adapt(run, target=domains / "night", out=tmp_path / "night")
    assert "lda.rounds is 0" in " ".join(adapted.metrics["head"]["notes"])
