"""Heads on made-up features, where the place's offset and the class shares are known."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings, strategies

from afield._heads.base import Arrays, Views
from afield._heads.lda import LdaConfig, fit_lda
from afield._heads.probe import ProbeConfig, fit_probe
from afield._heads.prototypes import PrototypesConfig, fit_prototypes
from afield._heads.tuning import tune

WIDTH, CLASSES = 32, 6
MEANS = 5 * torch.eye(CLASSES + 1, WIDTH)  # the last is of a class that no source has
ASIDE = torch.eye(WIDTH)[-1]
NEAR, FAR = 2 * ASIDE + 0.2 * MEANS[1], 20 * ASIDE + 1.2 * MEANS[0]


def draw(counts, offset=0, seed=0):
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    noise = torch.randn(len(labels), WIDTH, generator=torch.Generator().manual_seed(seed))
    return MEANS[labels] + offset + noise, labels


def arrays(target, **more):
    return Arrays(*draw([50] * CLASSES), list("abcdef"), target, **more)


def accuracy(head, rows, labels):
    return float((head.logits(rows).argmax(1).clamp(max=CLASSES) == labels).float().mean())


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_far_place_that_one_class_captures_is_mended_and_home_still_works(seed):
    rows, labels = draw([40] * CLASSES, FAR, seed)
    plain, adapted = (fit_lda(arrays(rows), LdaConfig(rounds=rounds)) for rounds in (0, 5))
    assert accuracy(plain, rows, labels) < 0.5
    assert accuracy(adapted, rows, labels) > 0.95
    assert accuracy(adapted, *draw([40] * CLASSES, seed=9)) > 0.95
    assert "far from the sources" in " ".join(adapted.notes)


@pytest.mark.parametrize(
    "counts", [[120], [0, 0, 12], [40, 0, 40, 40], [100, 100, 100, 10, 10, 10], [100] + [10] * 5]
)
def test_a_near_target_keeps_its_own_class_shares(counts):
    rows, labels = draw(counts, NEAR, 1)
    plain, adapted = (fit_lda(arrays(rows), LdaConfig(rounds=rounds)) for rounds in (0, 5))
    assert accuracy(adapted, rows, labels) >= accuracy(plain, rows, labels) - 0.02
    expected = labels.bincount(minlength=CLASSES) / len(labels)
    assert list(adapted.target_shares.values()) == pytest.approx(expected.tolist(), abs=0.03)


@pytest.mark.parametrize(("source", "target"), [([3] * 3, [200, 20, 20]), ([200, 20], [100, 100])])
def test_with_no_shift_no_class_is_lost_to_few_or_uneven_sources(source, target):
    generator = torch.Generator().manual_seed(0)

    def wide(counts):
        labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
        return 8 * torch.eye(3, 384)[labels] + torch.randn(
            len(labels), 384, generator=generator
        ), labels

    rows, labels = wide(target)
    head = fit_lda(Arrays(*wide(source), list("abc")[: len(source)], rows), LdaConfig())
    for label in labels.unique():
        assert accuracy(head, rows[labels == label], labels[labels == label]) >= 0.9


@pytest.mark.parametrize(("clutter", "used"), [(0, True), (8, False)])
def test_neighbours_are_used_only_where_they_share_a_class(clutter, used):
    rows, labels = draw([40] * CLASSES, NEAR, 1)
    rows += clutter * torch.eye(WIDTH)[10 + torch.arange(len(rows)) % 20]  # twenty shelves
    head = fit_lda(arrays(rows), LdaConfig())
    assert ("labelled together" in " ".join(head.notes)) == used
    assert accuracy(head, rows, labels) > 0.9


def test_views_teach_the_head_to_ignore_what_a_change_does():
    base = arrays(torch.empty(0, WIDTH))
    turn, signs = MEANS[0] - MEANS[1] + 4 * ASIDE, torch.arange(300)[:, None] % 2 * 2 - 1
    views = Views(base.source + signs * turn, torch.arange(300), {"turn": torch.ones(300).bool()})
    turned = draw([40] * CLASSES, turn, 1)
    config = LdaConfig(shrinkage=0.3)
    assert accuracy(fit_lda(base, config), *turned) < 0.6
    assert accuracy(fit_lda(base._replace(views=views), config), *turned) > 0.8


def test_a_change_that_turns_one_class_into_another_is_left_out():
    base = arrays(torch.empty(0, WIDTH))
    originals = torch.arange(600) % 300
    turned = torch.arange(600) < 450
    rows = base.source[originals]
    rows[turned] = rows[turned][:, [1, 0, *range(2, WIDTH)]]
    views = Views(rows, originals, {"turn": turned, "blur": torch.arange(600) % 2 == 0})
    assert tune(base._replace(views=views), None).harmful == ["turn"]
    head = fit_lda(base._replace(views=views), LdaConfig())
    assert accuracy(head, *draw([40] * CLASSES, seed=1)) > 0.95


def test_shrinkage_stays_strong_unless_the_sources_clearly_need_less():
    base = arrays(torch.empty(0, WIDTH))
    noise = torch.randn(300, 1, generator=torch.Generator().manual_seed(1))
    lighting = noise * (MEANS[0] - MEANS[1] + 5 * ASIDE)  # one large nuisance, across two classes
    assert tune(base, None).shrinkage == 3
    assert tune(base._replace(source=base.source + 3 * lighting), None).shrinkage < 3


@pytest.mark.parametrize("counts", [[100], [50, 0, 50]])
def test_a_target_of_few_known_classes_is_not_called_unknown(counts):
    rows, labels = draw(counts, NEAR, 1)
    head = fit_prototypes(arrays(rows, spare_outputs=32), PrototypesConfig())
    assert accuracy(head, rows, labels) > 0.9


@pytest.mark.parametrize("counts", [[100, 0, 0, 0, 0, 0, 60], [30] * 6 + [90]])
def test_a_new_class_is_called_unknown(counts):
    rows, labels = draw(counts, NEAR, 1)
    head = fit_prototypes(arrays(rows, spare_outputs=32), PrototypesConfig())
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
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    random = np.random.default_rng(0)
    source, target = (
        torch.tensor(1 + scale * random.normal(size=(rows, width))).float()
        for rows, scale in zip((len(labels), targets), scales, strict=True)
    )
    given = Arrays(source, labels, list(map(str, range(len(counts)))), target)
    for head, outputs in (
        (fit_lda(given, LdaConfig()), len(counts)),
        (fit_probe(given, ProbeConfig(penalty=1)), len(counts)),
        (fit_prototypes(given._replace(spare_outputs=3), PrototypesConfig()), len(counts) + 3),
    ):
        assert head.logits(target).shape == (targets, outputs)
        assert head.logits(target).isfinite().all() and head.logits(source).isfinite().all()
