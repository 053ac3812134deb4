"""Both greedy steps against brute force, which scores every choice from the definition."""

import pytest
import torch

from afield.nn._greedy import pick_novel, pick_prototypes


def random_kernel(seed):
    torch.manual_seed(seed)
    points = torch.randn(14, 3, dtype=torch.float64)
    return (-(0.3 + seed / 4) * (points[:, None] - points).norm(dim=2)).exp()


def brute_force(score, rows, count):
    picks = []
    for _ in range(count):
        picks.append(max(set(range(rows)) - set(picks), key=lambda row: score([*picks, row])))
    return picks


@pytest.mark.parametrize("seed", range(6))
def test_prototypes_minimise_the_mmd(seed):
    kernel = random_kernel(seed)

    def closeness(picks):
        return -(kernel.mean() - 2 * kernel[picks].mean() + kernel[picks][:, picks].mean())

    assert pick_prototypes(kernel, 9).tolist() == brute_force(closeness, 14, 9)


@pytest.mark.parametrize("seed", range(6))
def test_novel_styles_maximise_witness_and_log_determinant(seed):
    kernel, witness = random_kernel(seed), 0.1 * torch.randn(14, dtype=torch.float64)

    def worth(picks):
        return witness[picks].sum() + kernel[picks][:, picks].logdet()

    assert pick_novel(kernel, witness, 9).tolist() == brute_force(worth, 14, 9)


def test_identical_rows_are_each_picked_once():
    assert sorted(pick_prototypes(torch.ones(5, 5), 5).tolist()) == list(range(5))
    assert sorted(pick_novel(torch.ones(5, 5), torch.zeros(5), 5).tolist()) == list(range(5))
