import numpy as np
import pytest
from report.cards import card_of

from afield._evaluation.calibration import with_confidence_cap
from afield._evaluation.estimate import estimate_accuracy, verdict_on
from afield._heads.gaussians import class_statistics
from afield._store.card import Tally, UnknownRule

MEANS = 4 * np.eye(3, 6, dtype=np.float32)


def draw(count, noise, seed):
    labels = np.arange(count) % 3
    random = np.random.default_rng(seed).standard_normal((count, 6), np.float32)
    return MEANS[labels] + noise * random, labels


SOURCES = class_statistics(*draw(600, 1, 0), 3)


def estimate(rows, sources=SOURCES, logits=None, **changes):
    logits = rows @ MEANS.T if logits is None else logits
    return estimate_accuracy(card_of("abc", **changes), sources, rows, logits)


@pytest.mark.parametrize("noise", [0.5, 1, 1.4])
def test_the_interval_holds_the_truth(noise):
    rows, labels = draw(900, noise, 2)
    found, truth = estimate(rows), ((rows @ MEANS.T).argmax(1) == labels).mean()
    assert found["low"] <= truth <= found["high"] < found["low"] + 0.2
    assert (found["doubts"], verdict_on(found)) == ([], "estimated")


def test_a_noisier_target_gets_a_lower_estimate():
    found = [estimate(draw(900, noise, 2)[0])["accuracy"] for noise in (0.5, 1.6, 3)]
    assert found[0] > found[1] + 0.02 > found[2] + 0.04


def test_confidence_has_no_say():
    rows = draw(900, 2, 2)[0]
    assert estimate(rows) == estimate(rows, logits=50 * rows @ MEANS.T)


def test_a_collapse_onto_one_class_is_not_believed():
    found = estimate(draw(900, 0.1, 2)[0] + 20 * MEANS[0])
    assert verdict_on(found) == "unknown" and found["low"] == 0
    assert found["accuracy"] == pytest.approx(1 / 3, abs=0.02)
    assert "class proportions" in found["doubts"][0]


def test_a_target_of_one_class_is_not_condemned_either():
    rows, labels = draw(900, 0.5, 2)
    assert verdict_on(found := estimate(rows[labels == 0])) == "unknown" and found["high"] == 1


def test_proxy_metrics_that_all_agree_promise_less_far_away():
    rows, away = draw(900, 0.1, 2)[0], 20 * np.eye(6)[5]
    near, far = estimate(rows), estimate(rows + away)
    assert near["accuracy"] == far["accuracy"] == 1 and far["low"] < 0.85 < near["low"]


@pytest.mark.parametrize(
    ("rows", "options", "doubt", "verdict"),
    [
        (900, {"sources": None}, "Nothing has checked", "unknown"),
        (1, {}, "too few target", "unknown"),
        (29, {}, "too few target", "unknown"),
        (
            900,
            {"unknown": UnknownRule(kind="threshold", threshold=0.9)},
            "new classes",
            "estimated",
        ),
        (900, {"unknown": UnknownRule(kind="threshold", threshold=1.0)}, "new classes", None),
        (900, {"validation": Tally(images=100, accuracy=0.5)}, "own sources", "estimated"),
    ],
)
def test_it_says_when_it_cannot_be_trusted(rows, options, doubt, verdict):
    found = estimate(draw(rows, 1, 2)[0], **options)
    assert any(doubt in own for own in found["doubts"]) and verdict in (None, verdict_on(found))
    assert 0 <= found["low"] <= found["accuracy"] <= found["high"] <= 1


def test_a_model_is_made_no_surer_than_its_estimate():
    logits = draw(900, 1, 2)[0] @ MEANS.T
    card = with_confidence_cap(card_of("abc"), logits, 0.7)
    assert card.decide(logits)[1].mean() == pytest.approx(0.7, abs=0.02)
    assert with_confidence_cap(card, logits, 0.9) == card
