"""Distances between two batches of features, shaped (N, D) and (M, D)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from afield.nn._precision import full_precision

# The 19 kernel variances of Bousmalis et al. (NIPS 2016).
VARIANCES = (
    *(10.0**n for n in range(-6, 1)),
    5,
    10,
    15,
    20,
    25,
    30,
    35,
    *(10.0**n for n in range(2, 7)),
)


@full_precision
def mmd_loss(source: Tensor, target: Tensor, variances: Sequence[float] = VARIANCES) -> Tensor:
    """The biased squared MMD under the kernel Σ exp(−‖x − y‖² / 2s) over the variances s."""
    rows = torch.cat([source, target])
    rows = rows - rows.detach().mean(0)
    # Norms from the same product make the diagonal exactly 0, which the narrow kernels need.
    products = rows @ rows.T
    norms = products.diagonal()
    distances = (norms[:, None] + norms[None, :] - 2 * products).clamp(min=0)
    # Past −60 the kernel is nothing, and exp of such values is slow on CPUs.
    exponents = (distances[..., None] / (-2 * rows.new_tensor(variances))).clamp(min=-60)
    signs = torch.cat(
        [
            rows.new_full((len(source),), 1 / len(source)),
            rows.new_full((len(target),), -1 / len(target)),
        ]
    )
    return signs @ exponents.exp().sum(2) @ signs


@full_precision
def coral_loss(source: Tensor, target: Tensor) -> Tensor:
    """The mean squared difference of the covariances, plus that of the means."""

    def covariance(rows: Tensor) -> Tensor:
        centred = rows - rows.mean(0)
        return centred.T @ centred / max(len(rows) - 1, 1)

    means = (source.mean(0) - target.mean(0)).square().mean()
    return means + (covariance(source) - covariance(target)).square().mean()
