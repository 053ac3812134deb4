"""The likeliest linear correction to some outputs, given a few labels of tags or numbers."""

from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from afield._arrays import Array
from afield._linear import Linear

# From outputs and labels to each one's negative log-likelihood, and its slope.
Loss = Callable[[Array, Array], tuple[Array, Array]]
_ITERATIONS = 200


def logistic(logits: Array, labels: Array) -> tuple[Array, Array]:
    return np.logaddexp(0, logits) - labels * logits, special.expit(logits) - labels


def censored(lowest: float, highest: float) -> Loss:
    """Of unit noise. A label at a limit says only that the output reaches it (Tobin, 1958)."""

    def loss(outputs: Array, labels: Array) -> tuple[Array, Array]:
        side, errors = (labels >= highest) * 1.0 - (labels <= lowest), outputs - labels
        beyond = special.log_ndtr(side * errors)
        slope = -side * np.exp(-np.square(errors) / 2 - beyond) / np.sqrt(2 * np.pi)
        return np.where(side, -beyond, np.square(errors) / 2), np.where(side, slope, errors)

    return loss


def correction(
    rows: Array, outputs: Array, labels: Array, loss: Loss, deviations: Array
) -> tuple[Linear, Array]:
    """What to add to `outputs`: a function of the rows, and a multiple of each output itself.

    The `deviations` are those of the Gaussian priors on each weight, on the bias and on the
    multiple. A label of NaN is left out.
    """
    known, columns = ~np.isnan(labels), labels.shape[1]
    labels, outputs = np.where(known, labels, 0).astype(float), outputs.astype(float)
    # The weights lie in the span of the rows, which is small where labels are few.
    basis = np.linalg.svd(rows, full_matrices=False)[2].T if rows.size else rows.T[:, :0]
    inputs = np.column_stack([deviations[0] * rows @ basis, np.full(len(rows), deviations[1])])
    own, shape = deviations[2] * outputs, (inputs.shape[1] + 1, columns)
    # With every unknown on one scale, far fewer steps are needed.
    sizes = np.vstack([np.square(inputs).T @ known, (np.square(own) * known).sum(0)])
    scales = (1 + sizes / 4) ** -0.5

    def total(flat: Array) -> tuple[float, Array]:
        both = flat.reshape(shape) * scales
        losses, slopes = loss(outputs + inputs @ both[:-1] + own * both[-1], labels)
        slopes = slopes * known
        gradient = both + np.vstack([inputs.T @ slopes, (own * slopes).sum(0)])
        return (losses * known).sum() + np.square(both).sum() / 2, (gradient * scales).ravel()

    options = {"method": "L-BFGS-B", "jac": True, "options": {"maxiter": _ITERATIONS}}
    both = optimize.minimize(total, np.zeros(scales.size), **options).x.reshape(shape) * scales
    linear = Linear(deviations[0] * basis @ both[:-2], deviations[1] * both[-2])
    return linear, deviations[2] * both[-1]
