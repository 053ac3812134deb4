"""The losses of open-set adaptation."""

from torch import Tensor
from torch.nn import functional

from afield.nn._precision import full_precision
from afield.nn._spectrum import singular_values


@full_precision
def boundary_loss(logits: Tensor, beta: float = 0.5) -> Tensor:
    """Pull each image's probability of being "unknown" towards a fixed boundary.

    It is for a target with classes that training has no labels for (Saito et al., ECCV 2018). The
    classifier minimises it on target images, and the features maximise it through
    `reverse_gradient`. Each image then either joins a known class or is pushed out as unknown.

    Args:
        logits: The outputs for K known classes and then "unknown", shaped (N, K + 1).
        beta: The boundary β, from 0 to 1. The loss is least where the probability u of "unknown"
            equals it.

    Returns:
        A scalar: −β·log u − (1 − β)·log(1 − u), averaged over rows.

    Example:
        >>> import torch
        >>> from afield.nn import boundary_loss
        >>> boundary_loss(torch.tensor([[0.25, 0.25, 0.5]]).log())  # u = β, which gives log 2
        tensor(0.6931)
    """
    log_p = logits.log_softmax(1)
    return -(beta * log_p[:, -1] + (1 - beta) * log_p[:, :-1].logsumexp(1)).mean()


@full_precision
def singular_balance_loss(features: Tensor, count: int = 1, *, unit_rows: bool = True) -> Tensor:
    """Reward a batch of features for spreading over all directions, and not just a few.

    A batch's singular values say how far it extends in each direction. Minimising this loss raises
    the smallest of them (singular value balancing, by Zhang and Zhu).

    Args:
        features: The batch, shaped (N, D). It has min(N, D) singular values.
        count: How many of the smallest to raise, from 1 up.
        unit_rows: Whether to scale each row to length 1 first. False takes the matrix as it is, as
            the paper does. The loss then has no lower bound, as larger features always lower it.

    Returns:
        A scalar: minus the mean of those singular values. It is NaN if a feature is not finite.

    Example:
        >>> import torch
        >>> from afield.nn import singular_balance_loss
        >>> singular_balance_loss(5 * torch.eye(3))
        tensor(-1.)
        >>> singular_balance_loss(5 * torch.eye(3), unit_rows=False)
        tensor(-5.)
    """
    rows = functional.normalize(features, dim=1, eps=1e-6) if unit_rows else features
    return -singular_values(rows)[-count:].mean()
