from collections import Counter

import pytest
import torch

from afield._data.dataset import Item
from afield._engine.scorer import sample_by_class, sample_rows
from afield._judgement.calibrate import fit_temperature
from afield._judgement.estimate import Sample, estimate_accuracy
from afield._judgement.scores import score, wilson_interval
from afield._model.architecture import Architecture, BackboneSpec, Preprocessing
from afield._model.card import Card, UnknownRule

MEANS = 4 * torch.eye(3, 6)


def card(**changes):
    spec = BackboneSpec(library="afield", name="digits")
    architecture = Architecture(backbone=spec, width=6, neck=[], head=[], outputs=3)
    shape = Preprocessing(size=(8, 8))
    return Card(classes=list("abc"), architecture=architecture, preprocessing=shape, **changes)


def draw(count, noise, seed):
    labels = torch.arange(count) % 3
    random = torch.randn(count, 6, generator=torch.Generator().manual_seed(seed))
    features = MEANS[labels] + noise * random
    return Sample(features @ MEANS.T / 2, features, labels)


def estimate(target, held=300, **changes):
    sources = draw(600, 1.4, 0), draw(held, 1.4, 1)
    return estimate_accuracy(card(**changes), *sources, target.logits, target.features)


@pytest.mark.parametrize("noise", [0.5, 1.4])
def test_the_interval_holds_the_truth(noise):
    target = draw(900, noise, 2)
    found, truth = estimate(target), (target.logits.argmax(1) == target.labels).float().mean()
    assert found["low"] <= truth <= found["high"] < found["low"] + 0.2
    assert found["doubts"] == []


@pytest.mark.parametrize("noise", [2, 3])
def test_on_a_harder_target_it_is_nearer_the_truth_than_validation_is(noise):
    def accuracy(rows):
        return (rows.logits.argmax(1) == rows.labels).float().mean()

    target = draw(900, noise, 2)
    error = abs(estimate(target)["accuracy"] - accuracy(target))
    assert error < accuracy(draw(300, 1.4, 1)) - accuracy(target)


def test_a_noisier_target_gets_a_lower_estimate():
    found = [estimate(draw(900, noise, 2))["accuracy"] for noise in (0.5, 1.4, 3)]
    assert found[0] > found[1] + 0.02 > found[2] + 0.04


def test_thresholded_confidence_by_hand():
    # One error in three makes (1 + 0.5) / 4, and so a threshold between the two least sure rows.
    logits = torch.tensor([[1.0, 0, 0], [2, 0, 0], [5, 0, 0]])
    held = Sample(logits, MEANS, torch.tensor([1, 0, 0]))
    target = torch.tensor([[0, 1.0, 0], [0, 0, 1.5], [0, 1.9, 0], [9, 0, 0]])
    found = estimate_accuracy(card(), held, held, target, torch.ones(4, 6))
    assert found["signals"]["thresholded_confidence"] == 0.5


def test_sharpening_confidence_does_not_raise_the_other_signals():
    target = draw(900, 3, 2)
    plain, sharp = (estimate(target._replace(logits=target.logits * n))["signals"] for n in (1, 50))
    assert sharp.pop("thresholded_confidence") > plain.pop("thresholded_confidence")
    assert sharp == plain


def test_a_model_that_gives_one_answer_is_not_believed():
    target = draw(900, 0.1, 2)
    moved = target.features + 20 * MEANS[0]
    found = estimate(Sample(moved @ MEANS.T, moved, target.labels))
    assert found["low"] <= 1 / 3
    assert "One class" in found["doubts"][0]


def test_a_model_that_rejects_everything_is_not_believed():
    found = estimate(draw(900, 0.1, 2), unknown=UnknownRule(kind="threshold", threshold=1.0))
    assert found["low"] == found["signals"]["head_agreement"] == 0
    assert found["accuracy"] <= 0.5


@pytest.mark.parametrize(
    ("rows", "options", "doubt"),
    [
        (900, {"held": 0}, "few validation"),
        (1, {}, "few target"),
        (900, {"unknown": UnknownRule(kind="threshold", threshold=0.9)}, "new classes"),
    ],
)
def test_it_says_when_it_cannot_be_trusted(rows, options, doubt):
    found = estimate(draw(rows, 1.4, 2), **options)
    assert doubt in found["doubts"][0]
    assert 0 <= found["low"] <= found["accuracy"] <= found["high"] <= 1


def test_the_temperature_undoes_overconfidence():
    torch.manual_seed(0)
    logits = 2 * torch.randn(5000, 3)
    labels = torch.multinomial(logits.softmax(1), 1)[:, 0]
    assert fit_temperature(4 * logits, labels) == pytest.approx(4, rel=0.07)


def test_the_wilson_interval():
    assert wilson_interval(90, 100) == pytest.approx({"low": 0.8256, "high": 0.9448}, abs=1e-4)


def test_open_set_scores_by_hand():
    truths, answers = list("aabbccxxyy"), [0, 0, 1, 3, 0, 0, 3, 3, 3, 1]
    scores = score(card(unknown=UnknownRule(kind="threshold")), truths, answers, ["d"] * 10)
    expected = {"os_star": 0.5, "unk": 0.75, "hos": 0.6, "os": 0.5625, "accuracy": 0.6}
    assert {key: scores[key] for key in expected} == pytest.approx(expected)


def test_the_sample_of_the_sources_holds_every_class():
    items = [Item(f"{n}.png", f"{n:05}", str(n // 20), "home") for n in range(60000)]
    rows = sample_by_class(items, 2000)
    counts = Counter(items[row].label for row in rows)
    assert (len(counts), min(counts.values())) == (3000, 10)
    assert rows[:2000] == sample_rows(items, 2000)
