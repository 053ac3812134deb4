import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from afield.nn._triplet import batch_hard_triplet_loss


@given(st.lists(st.integers(0, 3), min_size=2, max_size=9), st.integers(0, 99))
def test_each_row_meets_its_hardest_triplet(labels, seed):
    rows = np.random.default_rng(seed).normal(size=(len(labels), 3))
    hardest = {}
    for own, same, other in itertools.permutations(range(len(labels)), 3):
        if labels[own] == labels[same] != labels[other]:
            gap = np.linalg.norm(rows[own] - rows[same]) - np.linalg.norm(rows[own] - rows[other])
            hardest[own] = max(hardest.get(own, -np.inf), gap)
    expected = np.mean(np.log1p(np.exp(list(hardest.values())))) if hardest else 0
    features = torch.tensor(rows, requires_grad=True)
    loss = batch_hard_triplet_loss(features, torch.tensor(labels))
    assert loss.item() == pytest.approx(expected)
    assert torch.autograd.grad(loss, features)[0].isfinite().all()


def test_equal_rows_give_a_finite_gradient():
    features = torch.ones(4, 3, requires_grad=True)
    batch_hard_triplet_loss(features, torch.tensor([0, 0, 1, 1])).backward()
    assert features.grad.isfinite().all()
