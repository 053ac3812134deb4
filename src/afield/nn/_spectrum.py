"""Singular values for losses."""

from torch import Tensor, linalg

from afield.nn._precision import full_precision


@full_precision
def singular_values(matrix: Tensor) -> Tensor:
    """Largest first. All are NaN if the matrix is not finite, where the solver would raise."""
    values: Tensor = linalg.svdvals(matrix.nan_to_num(0, 0, 0))
    return values.where(matrix.isfinite().all(), float("nan"))
