"""Setting when a prediction is `unsure`, from the error and the recall that a user asks for."""

import math
from typing import NamedTuple

import numpy as np

from afield._arrays import Array, one_hot, thinned
from afield._evaluation.guarantees import Bets, bet, fewest_labels
from afield._evaluation.review import ReviewConfig, is_unsure
from afield._store.card import Card, Guarantee, ReviewRule
from afield._store.metrics import Wish

SKIPPED = -1
_EVERYTHING = 2.0  # above any confidence
_MOST_TRIES, _FEWEST = 200, 10


class Labelled(NamedTuple):
    """Predictions by a head that had not learnt these images' labels."""

    logits: Array
    truths: Array  # SKIPPED counts as the worst that it could be
    weights: Array
    groups: Array  # numbers from 0

    @classmethod
    def plain(cls, logits: Array, truths: Array) -> "Labelled":
        return cls(logits, truths, np.ones(len(truths)), np.arange(len(truths)))


def fit_review(
    card: Card, wanted: ReviewConfig, logits: Array, random: Labelled | None, truths: Array | None
) -> tuple[ReviewRule, list[Wish]]:
    """`logits` are of images like those to come, with any `truths`. Only `random` can guarantee.

    What is not proven yet gets the best threshold that can be guessed.
    """
    usual = 0.5 if len(card.labels) > 2 else 0.6  # of two predictions, one always has half
    rule = ReviewRule(unsure_below=usual, max_error=wanted.max_error, recall=wanted.recall)
    if not len(logits) or (wanted.max_error is None and not wanted.recall):
        return rule, []
    predictions, confidence = card.decide(logits)
    members = card.probabilities(logits) if truths is None else one_hot(truths, len(card.labels))
    floors, wishes = {}, []
    for name, recall in wanted.recall.items():
        index = card.classes.index(name)
        floor = _floor(_scores(card, logits, index), members[:, index], recall)
        share = max(float((predictions == index).mean()), 1 / (len(logits) + 1))
        floors[name], wish = _for_recall(card, index, recall, floor, share, random)
        wishes.append(wish)
    rule = rule.model_copy(update={"floors": floors})
    if error := wanted.max_error:
        card = card.model_copy(update={"review": rule.model_copy(update={"unsure_below": 0})})
        wrong = 1 - confidence if truths is None else predictions != truths
        below = _threshold(confidence, wrong, ~is_unsure(card, logits), error)
        if truths is None:  # the model's own word is no reason to review less than usual
            below = max(below, usual)
        below, wish = _for_error(card, error, below, random)
        rule, wishes = rule.model_copy(update={"unsure_below": below}), [wish, *wishes]

    review = float(is_unsure(card.model_copy(update={"review": rule}), logits).mean())
    if met := [wish for wish in wishes if wish.met]:
        guarantee = Guarantee(
            max_error=next((wish.share for wish in met if wish.recall_of is None), None),
            recall={wish.recall_of: wish.share for wish in met if wish.recall_of is not None},
            labels=met[0].labels,
            review=review,
        )
        rule = rule.model_copy(update={"guarantee": guarantee})
    return rule, [wish.model_copy(update={"review": review}) for wish in wishes]


def _for_recall(
    card: Card, index: int, recall: float, guess: float, share: float, random: Labelled | None
) -> tuple[float, Wish]:
    """`share` is of the class among the images, as far as predictions tell."""
    wish = Wish(recall_of=card.classes[index], share=recall, labels=_count(random))
    if random is None or not (is_member := random.truths == index).any():
        # An oversampled stratum takes labels that show little of the misses.
        share *= 1 if random is None else float(random.weights.mean())
        share = min(share, 1 / (wish.labels + 1))
        return guess, wish.model_copy(update={"more": math.ceil(fewest_labels(1 - recall) / share)})
    scores, is_skipped = _scores(card, random.logits, index), random.truths == SKIPPED
    tried = thinned(np.unique(scores[is_member | is_skipped]), _MOST_TRIES)
    missed = scores < tried[:, None]
    bets = bet(is_member | (is_skipped & missed), missed, random.weights, random.groups, 1 - recall)
    if bets.won.any():
        return float(tried[bets.won].max()), wish.model_copy(update={"met": True})
    return min(guess, _floor(scores, is_member * random.weights, recall)), _short(wish, bets)


def _for_error(
    card: Card, error: float, guess: float, random: Labelled | None
) -> tuple[float, Wish]:
    wish = Wish(share=error, labels=_count(random))
    if random is None:
        return guess, wish.model_copy(update={"more": fewest_labels(error)})
    predictions, confidence = card.decide(random.logits)
    wrong, is_open = predictions != random.truths, ~is_unsure(card, random.logits)
    tried = thinned(np.unique(confidence), _MOST_TRIES)
    kept = is_open & (confidence >= tried[:, None])
    bets = bet(kept, kept & wrong, random.weights, random.groups, error)
    if bets.won.any():
        return float(tried[bets.won].min()), wish.model_copy(update={"met": True})
    answered = is_open * (random.truths != SKIPPED) * random.weights
    below = _threshold(confidence, wrong, answered, error) if wish.labels >= _FEWEST else guess
    return below, _short(wish, bets)


def _count(random: Labelled | None) -> int:
    return 0 if random is None else int((random.truths != SKIPPED).sum())


def _short(wish: Wish, bets: Bets) -> Wish:
    times = bets.times_needed()
    more = times and max(math.ceil(times * wish.labels - 1e-6) - wish.labels, 1)
    return wish.model_copy(update={"more": more})


def _scores(card: Card, logits: Array, index: int) -> Array:
    """An image is caught for that class if its score reaches the floor."""
    return np.where(card.decide(logits)[0] == index, 1, card.probabilities(logits)[:, index])


def _threshold(confidence: Array, wrong: Array, weights: Array, error: float) -> float:
    """The lowest confidence at and above which the mean error is bearable."""
    values, which = np.unique(confidence, return_inverse=True)
    kept, errors = (np.bincount(which, own)[::-1].cumsum() for own in (weights, weights * wrong))
    passing = values[::-1][(errors <= error * kept) & (kept > 0)]
    return float(passing.min()) if len(passing) else _EVERYTHING


def _floor(scores: Array, members: Array, recall: float) -> float:
    """The probability that so large a share of the class's images reach."""
    scores, members = scores[members > 0], members[members > 0]
    order = scores.argsort()
    scores, missed = scores[order], members[order].cumsum() - members[order]
    return float(scores[missed <= (1 - recall) * members.sum()].max()) if len(scores) else 1.0
