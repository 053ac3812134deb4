"""A first-in first-out queue that is saved with the module that holds it."""

from typing import Any

import torch
from torch import Tensor, distributed, nn


class Queue(nn.Module):
    rows: Tensor
    pushed: Tensor

    def __init__(self, capacity: int, width: int) -> None:
        super().__init__()
        self.register_buffer("rows", torch.zeros(capacity, width))
        self.register_buffer("pushed", torch.zeros((), dtype=torch.long))
        self.filled = 0  # known on the host, so that asking never waits for the device

    def contents(self) -> Tensor:
        """The rows held, oldest first."""
        return self.rows[len(self.rows) - self.filled :]

    def push(self, rows: Tensor) -> None:
        self.rows.copy_(torch.cat([self.rows, rows.detach()])[-len(self.rows) :])
        self.pushed += len(rows)
        self.filled = min(self.filled + len(rows), len(self.rows))

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        super()._load_from_state_dict(*args, **kwargs)
        self.filled = min(int(self.pushed), len(self.rows))


def from_all_ranks(rows: Tensor) -> Tensor:
    """Every process's rows, in rank order. All must bring the same number."""
    if not (distributed.is_available() and distributed.is_initialized()):
        return rows
    parts = [torch.empty_like(rows) for _ in range(distributed.get_world_size())]
    distributed.all_gather(parts, rows.contiguous())
    return torch.cat(parts)


def from_first_rank(rows: Tensor) -> Tensor:
    return from_all_ranks(rows)[: len(rows)]
