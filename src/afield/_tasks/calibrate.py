"""Fitting confidence to source validation."""

import torch
from torch import Tensor
from torch.nn import functional


def fit_temperature(logits: Tensor, labels: Tensor) -> float:
    """The divisor of the logits that makes the labels likeliest (Guo et al., 2017)."""
    if not len(labels):
        return 1.0
    # As in Platt scaling, n right answers are not proof of certainty. Without this,
    # a validation set with no errors would send the temperature to zero.
    doubt = 1 / (len(labels) + 2)
    candidates = torch.logspace(-1.3, 1.3, 131)
    losses = [
        functional.cross_entropy(logits / t, labels, label_smoothing=doubt) for t in candidates
    ]
    return float(candidates[torch.stack(losses).argmin()])


def fit_threshold(logits: Tensor, temperature: float, reject: float) -> float:
    """The confidence that the share `reject` of these rows falls below."""
    return float((logits / temperature).softmax(1).amax(1).quantile(reject))
