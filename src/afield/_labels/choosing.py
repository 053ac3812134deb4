"""The images whose labels would tell a Gaussian process most."""

import numpy as np

from afield._arrays import Array


def most_telling(kernel: Array, noise: float, known: Array, doubt: Array, count: int) -> list[int]:
    """After the `known` rows, each next one lowers most the variance of those in `doubt`."""
    told = kernel[known]
    among = told[:, known] + noise * np.eye(len(known), dtype=np.float32)
    covariance = kernel - told.T @ np.linalg.solve(among, told)
    is_free = ~np.isin(np.arange(len(doubt)), known)
    gains, variances = np.square(covariance) @ doubt, covariance.diagonal() + noise
    # Each choice takes a product off the covariance. They are kept apart, which is faster.
    steps = np.zeros((min(count, int(is_free.sum())), len(doubt)), np.float32)
    order = []
    for step in steps:
        row = int(np.where(is_free, doubt * gains / variances, -np.inf).argmax())
        new = (covariance[row] - steps[:, row] @ steps) / np.sqrt(variances[row])
        weighted = doubt * new
        spread = covariance @ weighted - steps @ weighted @ steps
        gains += new * (new * (new @ weighted) - 2 * spread)
        step[:], variances, is_free[row] = new, variances - new * new, False
        order.append(row)
    return order
