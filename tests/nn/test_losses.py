"""Each loss against a value worked out by hand, and the way that its gradient points."""

from math import exp, log

import pytest
import torch
from pytest import approx
from torch import tensor

from afield import nn


def descended(loss, x, steps=1, rate=0.05):
    for _ in range(steps):
        x = x.detach().requires_grad_()
        x = x - rate * torch.autograd.grad(loss(x), x)[0]
    return x.detach()


def test_mmd_value():
    # Within the source: 0, 0, 4, 4. Within the target: 0. Across: 1 and 1.
    expected = sum((2 + 2 * exp(-4 / (2 * s))) / 4 + 1 - 2 * exp(-1 / (2 * s)) for s in (1, 3))
    assert nn.mmd_loss(tensor([[0.0], [2.0]]), tensor([[1.0]]), [1, 3]).item() == approx(expected)


def test_mmd_has_nineteen_kernels():
    assert nn.mmd_loss(tensor([[0.0]]), tensor([[1e6]])).item() == approx(2 * 19)


def test_mmd_is_unchanged_far_from_the_origin():
    a, b = torch.randn(2, 8, 16, generator=torch.Generator().manual_seed(0))
    assert nn.mmd_loss(a + 1000, b + 1000).item() == approx(nn.mmd_loss(a, b).item(), rel=1e-3)


def test_coral_value():
    # Means (1, 0) and (0, 2). Covariances [[2, 0], [0, 0]] and [[0, 0], [0, 8]].
    source, target = tensor([[0.0, 0], [2, 0]]), tensor([[0.0, 0], [0, 4]])
    assert nn.coral_loss(source, target).item() == approx((1 + 4) / 2 + (4 + 64) / 4)
    assert nn.coral_loss(source[:1], target[1:]).item() == approx(16 / 2)


@pytest.mark.parametrize("loss", [nn.mmd_loss, nn.coral_loss])
def test_a_distance_pulls_the_target_towards_the_source(loss):
    source = tensor([[0.0, 1], [1, 0], [1, 1]])
    assert (descended(lambda x: loss(source, x), source + 3).mean(0) < source.mean(0) + 3).all()
    assert loss(source, source).item() == approx(0, abs=1e-3)


def test_scale_invariant_mse_ignores_each_rows_offset():
    original, residual = torch.zeros(2, 1, 2, 2), tensor([[1.0, 2, 3, 6], [5, 5, 5, 5]])
    prediction = residual.view(2, 1, 2, 2)
    assert nn.scale_invariant_mse(prediction, original).item() == approx((50 / 4 - 144 / 16) / 2)
    moved = descended(lambda x: nn.scale_invariant_mse(x, original), prediction) - prediction
    assert moved.flatten(1).sign().tolist() == [[1, 1, 0, -1], [0, 0, 0, 0]]


def test_difference_value():
    # Centred and normalised, the rows are ±(0.6, 0.8) and ±(1, 0).
    shared, private = tensor([[4.0, 5], [-2, -3]]), tensor([[9.0, 7], [5, 7]])
    assert nn.difference_loss(shared, private).item() == approx((1.2**2 + 1.6**2) / 4)
    unrelated = tensor([[1.0], [1], [-1], [-1]]), tensor([[1.0], [-1], [1], [-1]])
    assert nn.difference_loss(*unrelated) == 0


def test_difference_makes_a_copy_unlike_its_original():
    shared = torch.randn(16, 3, generator=torch.Generator().manual_seed(0))
    private = descended(lambda x: nn.difference_loss(shared, x), shared, steps=100, rate=0.5)

    def likeness(x):
        return torch.corrcoef(torch.cat([shared, x], 1).T)[:3, 3:].square().sum()

    assert likeness(private) < likeness(shared) / 2


def test_boundary_value():
    logits = tensor([[0.5, 0.3, 0.2], [0.1, 0.1, 0.8]]).log() + 7
    expected = -(0.3 * log(0.2) + 0.7 * log(0.8) + 0.3 * log(0.8) + 0.7 * log(0.2)) / 2
    assert nn.boundary_loss(logits, 0.3).item() == approx(expected)
    assert nn.boundary_loss(logits[:1], 0.3).item() == approx(-0.3 * log(0.2) - 0.7 * log(0.8))
    assert nn.boundary_loss(tensor([[0.0, 200], [200, 0]])).item() == approx(100)


def test_boundary_moves_the_unknown_probability_to_beta():
    logits = descended(lambda x: nn.boundary_loss(x, 0.3), tensor([[2.0, 0, -2], [0, 0, 3]]), 60, 2)
    assert logits.softmax(1)[:, -1].tolist() == approx([0.3, 0.3], abs=1e-3)


def test_singular_balance_value():
    # Two unit rows with cosine c have singular values √(1 ± c).
    features = tensor([[10.0, 0], [3, 4]])
    assert nn.singular_balance_loss(features).item() == approx(-(0.4**0.5))
    assert nn.singular_balance_loss(features, 2).item() == approx(-(0.4**0.5 + 1.6**0.5) / 2)
    assert nn.singular_balance_loss(features, 9) == nn.singular_balance_loss(features, 2)
    assert torch.cosine_similarity(*descended(nn.singular_balance_loss, features), dim=0) < 0.599


def test_consistency_value():
    p, q = (0.5, 0.5), (0.9, 0.1)
    expected = sum(a * log(a / b) + b * log(b / a) for a, b in zip(p, q, strict=True)) / 2
    first, second = 4 * tensor([p, p]).log(), 4 * tensor([q, p]).log()
    assert nn.consistency_loss(first, second).item() == approx(expected)
    assert nn.consistency_loss(second / 2, first / 2, temperature=2).item() == approx(expected)


def test_consistency_pulls_both_sides_together():
    low, high = tensor([[0.0, 0]]), tensor([[3.0, 0]])
    assert descended(lambda x: nn.consistency_loss(x, high), low)[0, 0] > 0
    assert descended(lambda x: nn.consistency_loss(low, x), high)[0, 0] < 3


def test_reverse_gradient():
    x = tensor([1.0, 2], requires_grad=True)
    y = nn.reverse_gradient(x, 0.5)
    y.backward(tensor([4.0, -6]))
    assert (y.tolist(), x.grad.tolist()) == ([1, 2], [-2, 3])


def critic_that_says(logits, domains):
    critic = nn.DomainCritic(3, domains=domains)
    critic.layers[-1].weight.data.zero_()
    critic.layers[-1].bias.data.copy_(tensor(logits))
    return critic


def test_critic_values():
    two, features, domains = critic_that_says([log(3)], 2), torch.ones(2, 3), tensor([0, 1])
    assert two.loss(features, domains).item() == approx((log(4) + log(4 / 3)) / 2)
    assert two.loss(features, domains, tensor([0.0, 5])).item() == approx(log(4 / 3))
    assert two.loss(features, domains, torch.zeros(2)) == 0
    three = critic_that_says([0, log(2), log(5)], 3)
    assert three.loss(features, domains).item() == approx((log(8) + log(4)) / 2)


def test_the_critic_leans_towards_the_true_domain():
    critic = critic_that_says([0.0], 2)
    critic.loss(torch.ones(2, 3), tensor([True, True])).backward()
    assert critic.layers[-1].bias.grad.item() == approx(-0.5)


LOSSES = {
    nn.mmd_loss: 2,
    nn.coral_loss: 2,
    nn.difference_loss: 2,
    nn.scale_invariant_mse: 2,
    nn.consistency_loss: 2,
    nn.boundary_loss: 1,
    nn.singular_balance_loss: 1,
}


@pytest.mark.parametrize("loss", LOSSES)
def test_autocast_changes_no_loss(loss):
    inputs = torch.randn(LOSSES[loss], 6, 5, generator=torch.Generator().manual_seed(0)).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        value = loss(*inputs)
    assert value.dtype == torch.float32
    assert value == loss(*inputs.float())


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("value", [0.0, 1.0])
def test_constant_rows_have_finite_gradients(loss, value):
    inputs = torch.full((LOSSES[loss], 4, 3), value, requires_grad=True)
    loss(*inputs).backward()
    assert inputs.grad.isfinite().all()


@pytest.mark.parametrize("loss", LOSSES)
def test_gradients_agree_with_finite_differences(loss):
    inputs = torch.randn(LOSSES[loss], 4, 3, generator=torch.Generator().manual_seed(0)).double()
    assert torch.autograd.gradcheck(lambda x: loss(*x), inputs.requires_grad_())
