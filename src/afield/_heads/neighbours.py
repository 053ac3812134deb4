"""Rows that look alike."""

import torch
from torch import Tensor
from torch.nn import functional

_HOPS, _ROWS_AT_ONCE = 3, 1024


class Neighbours:
    """Each row's `count` nearest others, by cosine."""

    def __init__(self, rows: Tensor, count: int) -> None:
        unit, own = functional.normalize(rows), torch.arange(len(rows))
        nearest = []
        for part in own.split(_ROWS_AT_ONCE):
            similarity = unit[part] @ unit.T
            similarity[torch.arange(len(part)), part] = -torch.inf
            nearest.append(similarity.topk(count).indices)
        self._nearest = torch.cat(nearest)
        mutual = (self._nearest[self._nearest] == own[:, None, None]).any(2)
        self._bags = torch.cat([own[:, None], self._nearest], 1)
        self._shares = functional.normalize(functional.pad(mutual.float(), (1, 0), value=1), p=1)

    def smooth(self, values: Tensor) -> Tensor:
        """Averages each row's values with those of its mutual neighbours, a few times over."""
        for _ in range(_HOPS):
            values = functional.embedding_bag(
                self._bags, values, mode="sum", per_sample_weights=self._shares
            )
        return values

    def agreement(self, answers: Tensor) -> float:
        """How often neighbours get the same answer: 0 is by chance, and 1 is always."""
        same = (answers[self._nearest] == answers[:, None]).float().mean()
        chance = (answers.bincount() / len(answers)).square().sum()
        return float((same - chance) / (1 - chance).clamp(min=1e-6))
