import numpy as np
import pytest
from report.cards import card_of

from afield._evaluation.review import ReviewConfig, is_unsure
from afield._evaluation.thresholds import Labelled, fit_review

CARD = card_of("abc")


def predictions(count, seed):
    """Of a model that is three times too sure of itself."""
    random = np.random.default_rng(seed)
    logits = 3 * random.standard_normal((count, 3), np.float32)
    return 3 * logits, (logits + random.gumbel(size=logits.shape)).argmax(1)


@pytest.mark.parametrize("labels", [60, 400])
def test_a_guarantee_holds_on_new_images(labels):
    wanted, (logits, truths) = ReviewConfig(max_error=0.1, recall={"a": 0.9}), predictions(20000, 0)
    is_right, broken, kept = logits.argmax(1) == truths, np.zeros(2), []
    for seed in range(1, 101):
        random = Labelled.plain(*predictions(labels, seed))
        rule, (error, recall) = fit_review(CARD, wanted, random.logits, random, None)
        sure = ~is_unsure(CARD.model_copy(update={"review": rule}), logits)
        broken[0] += error.met and (sure & ~is_right).sum() > 0.1 * sure.sum()
        broken[1] += recall.met and (sure & ~is_right)[truths == 0].mean() > 0.1
        kept.append(float(sure.mean()) * (error.met and recall.met))
    assert broken.max() <= 8 and (labels < 100 or sum(kept) > 30)


def test_without_random_target_labels_nothing_is_guaranteed():
    logits, truths = predictions(500, 0)
    rule, (wish,) = fit_review(CARD, ReviewConfig(max_error=0.1), logits, None, truths)
    assert not rule.guarantee and not wish.met and 0.5 < rule.unsure_below < 1
