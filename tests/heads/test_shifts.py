"""Heads on made-up features, where the target's offset and class proportions are known."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies

from afield._heads.base import Augmentations, Source
from afield._heads.lda import Lda
from afield._heads.probe import Probe
from afield._heads.prototypes import Prototypes
from afield._heads.tuning import tune

WIDTH, CLASSES = 32, 6
MEANS = 5 * np.eye(CLASSES + 1, WIDTH)  # the last is of a class that no source has
ASIDE = np.eye(WIDTH)[-1]
NEAR, FAR = 2 * ASIDE + 0.2 * MEANS[1], 20 * ASIDE + 1.2 * MEANS[0]


def noise(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def draw(counts, offset=0, seed=0, means=MEANS):
    labels = np.arange(len(counts)).repeat(counts)
    rows = means[labels] + offset + noise(seed, len(labels), means.shape[1])
    return rows.astype(np.float32), labels


SOURCE = Source(*draw([50] * CLASSES), list("abcdef"))


def lda(source=SOURCE, **settings):
    return Lda(Lda.Config(**settings)).fit(source)


def accuracy(head, rows, labels):
    return (head.linear_.logits(rows).argmax(1).clip(max=CLASSES) == labels).mean()


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_collapse_in_a_far_domain_is_mended_and_the_source_still_works(seed):
    rows, labels = draw([40] * CLASSES, FAR, seed)
    plain, adapted = (lda(rounds=rounds).adapt(rows) for rounds in (0, 5))
    assert accuracy(plain, rows, labels) < 0.5
    assert accuracy(adapted, rows, labels) > 0.95
    assert accuracy(adapted, *draw([40] * CLASSES, seed=9)) > 0.95
    assert "its offset was taken out" in " ".join(adapted.notes_)


@pytest.mark.parametrize(
    "counts", [[120], [0, 0, 12], [40, 0, 40, 40], [100, 100, 100, 10, 10, 10], [100] + [10] * 5]
)
def test_a_near_target_keeps_its_own_class_proportions(counts):
    rows, labels = draw(counts, NEAR, 1)
    plain, adapted = (lda(rounds=rounds).adapt(rows) for rounds in (0, 5))
    assert accuracy(adapted, rows, labels) >= accuracy(plain, rows, labels) - 0.02
    expected = np.bincount(labels, minlength=CLASSES) / len(labels)
    assert list(adapted.target_priors_.values()) == pytest.approx(expected.tolist(), abs=0.03)


@pytest.mark.parametrize(("source", "target"), [([3] * 3, [200, 20, 20]), ([200, 20], [100, 100])])
def test_with_no_shift_no_class_is_lost_to_few_or_uneven_sources(source, target):
    means = 8 * np.eye(3, 384)
    rows, labels = draw(target, seed=1, means=means)
    head = lda(Source(*draw(source, means=means), list("abc")[: len(source)])).adapt(rows)
    for label in np.unique(labels):
        assert accuracy(head, rows[labels == label], labels[labels == label]) >= 0.9


@pytest.mark.parametrize(("clutter", "used"), [(0, True), (8, False)])
def test_neighbours_are_used_only_where_they_share_a_class(clutter, used):
    rows, labels = draw([40] * CLASSES, NEAR, 1)
    rows += clutter * np.eye(WIDTH)[10 + np.arange(len(rows)) % 20]  # twenty shelves
    head = lda().adapt(rows)
    assert ("smoothed over nearest neighbours" in " ".join(head.notes_)) == used
    assert accuracy(head, rows, labels) > 0.9


def test_augmentations_teach_the_head_to_ignore_what_a_change_does():
    turn, signs = MEANS[0] - MEANS[1] + 4 * ASIDE, np.arange(300)[:, None] % 2 * 2 - 1
    more = Augmentations(SOURCE.rows + signs * turn, np.arange(300), {"turn": np.ones(300, bool)})
    turned = draw([40] * CLASSES, turn, 1)
    assert accuracy(lda(shrinkage=0.3), *turned) < 0.6
    assert accuracy(lda(SOURCE._replace(augmentations=more), shrinkage=0.3), *turned) > 0.8


def test_a_change_that_turns_one_class_into_another_is_left_out():
    originals = np.arange(600) % 300
    turned = np.arange(600) < 450
    rows = SOURCE.rows[originals]
    rows[turned] = rows[turned][:, [1, 0, *range(2, WIDTH)]]
    more = Augmentations(rows, originals, {"turn": turned, "blur": np.arange(600) % 2 == 0})
    assert tune(SOURCE._replace(augmentations=more), None).harmful == ["turn"]
    head = lda(SOURCE._replace(augmentations=more))
    assert accuracy(head, *draw([40] * CLASSES, seed=1)) > 0.95


def test_shrinkage_stays_strong_unless_the_sources_clearly_need_less():
    lighting = noise(1, 300, 1) * (MEANS[0] - MEANS[1] + 5 * ASIDE)  # across two classes
    assert tune(SOURCE, None).shrinkage == 3
    assert tune(SOURCE._replace(rows=SOURCE.rows + 3 * lighting), None).shrinkage < 3


@pytest.mark.parametrize("counts", [[100], [50, 0, 50]])
def test_a_target_of_few_known_classes_is_not_called_unknown(counts):
    rows, labels = draw(counts, NEAR, 1)
    head = Prototypes(unknown_outputs=32).fit(SOURCE).adapt(rows)
    assert accuracy(head, rows, labels) > 0.9


@pytest.mark.parametrize("counts", [[100, 0, 0, 0, 0, 0, 60], [30] * 6 + [90]])
def test_a_new_class_is_called_unknown(counts):
    rows, labels = draw(counts, NEAR, 1)
    head = Prototypes(unknown_outputs=32).fit(SOURCE).adapt(rows)
    for part in (labels == CLASSES, labels < CLASSES):
        assert accuracy(head, rows[part], labels[part]) > 0.8


@settings(max_examples=40)
@given(
    counts=strategies.lists(strategies.integers(1, 12), min_size=2, max_size=9),
    width=strategies.sampled_from([1, 2, 16]),
    targets=strategies.sampled_from([1, 10, 40]),
    scales=strategies.tuples(*[strategies.sampled_from([0, 1e-4, 1, 100])] * 2),
)
def test_any_rows_give_a_finite_head(counts, width, targets, scales):
    labels = np.arange(len(counts)).repeat(counts)
    rows = 1 + scales[0] * noise(0, len(labels), width)
    target = 1 + scales[1] * noise(1, targets, width)
    source = Source(rows, labels, list(map(str, range(len(counts)))))
    for head in (Lda(), Probe(Probe.Config(penalty=1)), Prototypes(unknown_outputs=3)):
        logits = head.fit(source).adapt(target).linear_.logits
        assert logits(target).shape == (targets, len(counts) + head.unknown_outputs)
        assert np.isfinite(logits(target)).all() and np.isfinite(logits(rows)).all()


BLURRED = 0.5 * MEANS  # classes that overlap, as real ones do


def in_a_far_domain(counts, lean, seed):
    """The sources' head leans towards the first class there."""
    return draw(counts, 6 * ASIDE + lean * (BLURRED[0] - BLURRED[1]), seed, BLURRED)


TWO = Source(*draw([150, 150], means=BLURRED), list("ab"))


@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("counts", [[200], [0, 200], [180, 20], [20, 180]])
def test_a_far_target_of_mostly_one_class_is_not_spread_over_both(counts, seed):
    rows, labels = in_a_far_domain(counts, 0.05, seed)
    assert accuracy(lda(TWO).adapt(rows), rows, labels) > 0.9


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_two_classes_that_are_both_taken_for_one_are_parted(seed):
    rows, labels = in_a_far_domain([100, 100], 1, seed)
    assert (
        accuracy(lda(TWO), rows, labels) < 0.6 < 0.9 < accuracy(lda(TWO).adapt(rows), rows, labels)
    )


@pytest.mark.parametrize("rare", [0.05, 0.1, 0.2])
@pytest.mark.parametrize("head", [Lda, Probe])
def test_rough_priors_settle_a_skewed_target_that_leans_the_other_way(head, rare):
    rows, labels = in_a_far_domain([30, 270], 1, 1)
    adapted = head().fit(TWO).adapt(rows, np.array([rare, 1 - rare], np.float32))
    assert accuracy(head().fit(TWO), rows, labels) < 0.4 and accuracy(adapted, rows, labels) > 0.8
    assert accuracy(adapted, rows[labels == 0], labels[labels == 0]) > 0.6
