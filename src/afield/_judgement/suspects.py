"""Labels that the other images contradict."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

_PENALTY, _MOST_LANDMARKS, _ROWS_AT_ONCE = 0.1, 1024, 2048
_LOWEST_USUAL = 0.2  # so that a class that is never recognised does not win on noise


class Suspects(NamedTuple):
    """The most suspect first."""

    rows: Tensor
    suggested: Tensor
    scores: Tensor  # from 0 to 1, and no probability


def find_suspects(features: Tensor, labels: Tensor, classes: int) -> Suspects:
    """The rows to which kernel ridge regression on all the others gives another class.

    Leaving one row out has a closed form, so no row is judged by a fit that saw its label.
    """
    if not len(labels):
        return Suspects(labels, labels, torch.empty(0))
    rows = _kernel_rows(features)
    penalised = rows.T @ rows + _PENALTY * torch.eye(rows.shape[1])
    solved = torch.linalg.solve(penalised, rows, left=False)
    weight = rows.new_zeros(classes, rows.shape[1]).index_add_(0, labels, solved)
    leverage = (rows * solved).sum(1)
    own = ((rows * weight[labels]).sum(1) - leverage) / (1 - leverage)
    # A small or varied class fits all its rows weakly, so each class is held to its own level.
    counts = labels.bincount(minlength=classes)
    usual = (labels.bincount(own, classes) / counts.clamp(min=1)).clamp(min=_LOWEST_USUAL)

    rivals = [
        (rows[part] @ weight.T / usual).scatter(1, labels[part, None], -torch.inf).max(1)
        for part in torch.arange(len(rows)).split(_ROWS_AT_ONCE)
    ]
    best, suggested = (torch.cat(column) for column in zip(*rivals, strict=True))
    margins = best / (1 - leverage) - own / usual[labels]
    margins[(counts[labels] < 2) | (counts[suggested] == 0)] = 0  # nothing to compare with
    order = margins.argsort(descending=True, stable=True)[: int((margins > 0).sum())]
    return Suspects(order, suggested[order], (margins[order] / 2).tanh())


def _kernel_rows(features: Tensor) -> Tensor:
    """Rows whose products are a Gaussian kernel's, or close to it for many rows (Nyström)."""
    unit = functional.normalize(features)
    unit = functional.normalize(unit - unit.mean(0))
    landmarks = unit[:: -(-len(unit) // _MOST_LANDMARKS)]
    among = (landmarks.double() @ landmarks.double().T - 1).exp()
    root = torch.linalg.cholesky(among + 1e-3 * torch.eye(len(among))).float()
    similarity = (unit @ landmarks.T - 1).exp_()
    rows: Tensor = torch.linalg.solve_triangular(root.T, similarity, upper=True, left=False)
    return rows
