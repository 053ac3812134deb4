"""Weighting rows by how sure their predictions are."""

import torch
from torch import Tensor


def certainty_weights(probabilities: Tensor) -> Tensor:
    """1 + exp(−entropy) for each row of (N, K), scaled to sum to 1. They carry no gradient."""
    p = probabilities.detach()
    weights = 1 + torch.xlogy(p, p).sum(1).exp()
    return weights / weights.sum()
