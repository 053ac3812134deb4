"""The losses of Domain Separation Networks (Bousmalis et al., NIPS 2016)."""

from torch import Tensor
from torch.nn import functional

from afield.nn._precision import full_precision


@full_precision
def scale_invariant_mse(prediction: Tensor, original: Tensor) -> Tensor:
    """‖d‖²/k − (Σd)²/k² for each row's residual d of k values, averaged over rows.

    Despite the paper's name for it, it ignores an offset and not a scale.
    """
    residual = (prediction - original).flatten(1)
    return (residual - residual.mean(1, keepdim=True)).square().mean()


@full_precision
def difference_loss(shared: Tensor, private: Tensor) -> Tensor:
    """The mean square of sharedᵀ·private, with codes (N, D) centred and rows normalised."""
    shared, private = (
        functional.normalize(h - h.mean(0), dim=1, eps=1e-6) for h in (shared, private)
    )
    return (shared.T @ private).square().mean()
