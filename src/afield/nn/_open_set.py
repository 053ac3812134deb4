"""The losses of open-set adaptation."""

from torch import Tensor
from torch.nn import functional

from afield.nn._precision import full_precision
from afield.nn._spectrum import singular_values


@full_precision
def boundary_loss(logits: Tensor, beta: float = 0.5) -> Tensor:
    """−β·log u − (1 − β)·log(1 − u), averaged over rows (Saito et al., ECCV 2018).

    `logits` is (N, K + 1), and u is the probability of the last output, "unknown".
    """
    log_p = logits.log_softmax(1)
    return -(beta * log_p[:, -1] + (1 - beta) * log_p[:, :-1].logsumexp(1)).mean()


@full_precision
def singular_balance_loss(features: Tensor, count: int = 1) -> Tensor:
    """Minus the mean of the `count` smallest singular values of the row-normalised (N, D) batch."""
    values = singular_values(functional.normalize(features, dim=1, eps=1e-6))
    return -values[-count:].mean()
