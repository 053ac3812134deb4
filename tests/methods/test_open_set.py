"""osbp and svb."""

import numpy as np
import pytest
import torch
from methods.rig import Rig, array, critic_losses, singular_values, softmax, unit_rows
from pytest import approx


@pytest.mark.parametrize("name", ["osbp", "svb"])
def test_the_head_seeks_the_boundary_and_the_features_flee_it(name):
    rig, term = Rig(name, beta=0.3, boundary_weight=2), f"{name}.boundary"
    predictions = softmax(rig.logits(rig.features[1]))
    unknown, values = predictions[:, 3], rig.values()
    assert values[term] == approx(2 * np.mean(-0.3 * np.log(unknown) - 0.7 * np.log(1 - unknown)))
    assert values["task"] == approx(rig.row_losses().mean())
    assert rig.step.logged["unknown_share"].item() == approx(np.mean(predictions.argmax(1) == 3))
    assert rig.changes(term, rig.network.head.parameters()) < 0
    assert rig.changes(term, [rig.target.inputs]) > 0


def test_source_and_target_pass_batch_norm_separately():
    rig = Rig("osbp", neck=[4])
    before = rig.values()
    rig.target.inputs.data.add_(5)
    assert rig.values() == approx(before, rel=1e-4)


@pytest.mark.parametrize("count", [1, 3])
@pytest.mark.parametrize("unit", [True, False])
def test_svb_raises_the_smallest_singular_values_of_each_domain(count, unit):
    rig = Rig("svb", balance_weight=2, singular_values=count, unit_rows=unit)
    smallest = [singular_values(unit_rows(f) if unit else f)[-count:].mean() for f in rig.features]
    assert rig.values()["svb.balance"] == approx(-2 * sum(smallest), rel=1e-5)
    assert rig.changes("svb.balance", [rig.target.inputs]) < 0


@pytest.mark.parametrize(("even", "source_share"), [(True, 1 / 2), (False, 6 / 8)])
def test_svb_aligns_only_the_target_rows_that_are_surely_known(even, source_share):
    rig = Rig("svb", align_weight=2, threshold=0.8, even_critic=even)
    rig.network.head[0].weight.data.copy_(torch.eye(4))
    rig.network.head[0].bias.data.zero_()
    # Rows 0 and 3 are surely known, 1 and 4 are unsure, 2 and 5 are surely unknown.
    rig.target.inputs.data.copy_(torch.tensor([[6.0, 0, 0, 0], [0, 1, 0, 0], [0, 0, 0, 6]] * 2))
    source, target = rig.features

    loss = rig.losses()["svb.align"]
    rows = critic_losses(rig.method.critic, source, target[::3])
    expected = source_share * rows[:6].mean() + (1 - source_share) * rows[6:].mean()
    assert loss.item() == approx(2 * expected)
    assert rig.step.logged["selected_share"].item() == approx(1 / 3)
    (gradient,) = torch.autograd.grad(loss, rig.target.inputs)
    assert array(gradient).any(1).tolist() == [True, False, False] * 2
    assert rig.changes("svb.align", rig.method.critic.parameters()) < 0
    assert rig.changes("svb.align", [rig.target.inputs]) > 0


@pytest.mark.parametrize("even", [True, False])
def test_svb_aligns_nothing_while_no_target_row_is_known(even):
    assert Rig("svb", threshold=0.9999, even_critic=even).values()["svb.align"] == 0


@pytest.mark.parametrize(("off", "left"), [("balance", "align"), ("align", "balance")])
def test_each_svb_term_can_be_switched_off(off, left):
    rig = Rig("svb", **{f"{off}_weight": 0})
    assert set(rig.values()) == {"task", "svb.boundary", f"svb.{left}"}
