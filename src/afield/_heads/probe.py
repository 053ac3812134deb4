"""Logistic regression, with its penalty chosen by cross-validation."""

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from afield._console import progress
from afield._heads.base import Arrays, Head
from afield._heads.folds import FOLDS, folds_of, how_chosen
from afield._section import Section

_PENALTIES = (1e3, 1e2, 1e1, 1.0, 1e-1)  # strongest first, since each fit starts from the last
_MOST_ITERATIONS, _ROWS_AT_ONCE, _MOST_TUNING_ROWS = 100, 4096, 10000


class ProbeConfig(Section):
    penalty: float | None = Field(None, gt=0)  # by cross-validation if unset


def fit_probe(arrays: Arrays, config: ProbeConfig) -> Head:
    centre, classes = arrays.source.mean(0), len(arrays.classes)
    scale = arrays.source.var(0, correction=0).mean().sqrt().clamp(min=1e-6)
    rows = (arrays.source - centre) / scale
    penalty = config.penalty or _best_penalty(rows, arrays)
    weight, bias = logistic(rows, arrays.labels, classes, penalty)[:2]
    how = how_chosen(config.penalty, arrays)
    note = f"The head is a logistic regression with a penalty of {penalty:g}, {how}."
    return Head(weight / scale, bias - centre @ weight / scale, [note])


def logistic(
    rows: Tensor,
    labels: Tensor,
    classes: int,
    penalty: float,
    start: Head | None = None,
    offsets: Tensor | None = None,
    most: int = _MOST_ITERATIONS,
) -> Head:
    """Minimises the summed cross-entropy plus half the penalty times the squared weights.

    A row's label is a class, or a weight for each class. `offsets` are added to the logits.
    It takes `most` steps at most.
    """
    weight = start.weight.clone() if start else rows.new_zeros(rows.shape[1], classes)
    bias = start.bias.clone() if start else rows.new_zeros(classes)
    optimizer = torch.optim.LBFGS(
        [weight, bias],
        max_iter=most,
        tolerance_grad=1e-5,
        history_size=10,
        line_search_fn="strong_wolfe",
    )

    def mean_loss() -> Tensor:
        loss = penalty * weight.square().sum() / 2
        for_weight, for_bias = penalty * weight, torch.zeros_like(bias)
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            these = slice(first, first + _ROWS_AT_ONCE)
            part, own = rows[these], labels[these]
            wanted = own if own.ndim == 2 else functional.one_hot(own, classes).float()
            logs = torch.addmm(bias if offsets is None else bias + offsets[these], part, weight)
            logs = logs.log_softmax(1)
            loss -= (wanted * logs).sum()
            errors = logs.exp_().mul_(wanted.sum(1, keepdim=True)).sub_(wanted)
            for_weight.addmm_(part.T, errors)
            for_bias += errors.sum(0)
        weight.grad, bias.grad = for_weight / len(rows), for_bias / len(rows)
        return loss / len(rows)

    optimizer.step(mean_loss)
    return Head(weight.detach(), bias.detach())


def _best_penalty(rows: Tensor, arrays: Arrays) -> float:
    every = -(-len(rows) // _MOST_TUNING_ROWS)
    rows, labels, classes = rows[::every], arrays.labels[::every], len(arrays.classes)
    groups = None if arrays.groups is None else arrays.groups[::every]
    folds, losses = folds_of(labels, groups), torch.zeros(len(_PENALTIES))
    with progress("Choosing the penalty", FOLDS * len(_PENALTIES)) as advance:
        for held in (folds == fold for fold in range(FOLDS)):
            head = None
            for index, penalty in enumerate(_PENALTIES):
                if held.any() and not held.all():
                    head = logistic(rows[~held], labels[~held], classes, penalty, head)
                    logs = head.logits(rows[held]).log_softmax(1)
                    losses[index] += functional.nll_loss(logs, labels[held], reduction="sum")
                advance()
    return _PENALTIES[int(losses.argmin())] if losses.any() else 1.0
