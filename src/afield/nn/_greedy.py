"""Style Neophile's two greedy selections, on kernel matrices."""

import torch
from torch import Tensor


def pick_prototypes(kernel: Tensor, count: int) -> Tensor:
    """Indices of `count` rows that greedily minimise the squared MMD to all the rows."""
    closeness, own = kernel.mean(1), kernel.diagonal()
    overlap = torch.zeros_like(closeness)  # each row's summed kernel with the picks so far
    taken = torch.zeros_like(closeness)
    picks = []
    for size in range(1, count + 1):
        # The terms of the objective that depend on the new row, times the new size.
        gain = 2 * closeness - (2 * overlap + own) / size
        pick = (gain + taken).argmax(0, keepdim=True)
        taken.index_fill_(0, pick, -torch.inf)
        overlap += kernel[pick][0]
        picks.append(pick)
    return torch.cat(picks)


def pick_novel(kernel: Tensor, witness: Tensor, count: int) -> Tensor:
    """Indices of `count` rows that greedily maximise Σ witness + log det of their kernel."""
    factor = kernel.new_zeros(count, len(kernel))  # the Cholesky factor, for every candidate
    residual = kernel.diagonal().clone()  # what each row would multiply the determinant by
    taken = torch.zeros_like(witness)
    picks = []
    for row in range(count):
        residual.clamp_(min=1e-6)
        pick = (witness + residual.log() + taken).argmax(0, keepdim=True)
        taken.index_fill_(0, pick, -torch.inf)
        factor[row] = (kernel[pick] - factor[:, pick].T @ factor)[0] / residual[pick].sqrt()
        residual -= factor[row].square()
        picks.append(pick)
    return torch.cat(picks)
