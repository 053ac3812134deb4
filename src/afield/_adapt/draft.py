"""A classifier less its backbone, which is all that adapting changes."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from afield._heads.base import Head
from afield._model.card import Card, UnknownRule
from afield._model.knowledge import Knowledge
from afield._model.network import Network
from afield._model.statistics import ClassStatistics

_ABSENT = 10.0  # how far below the others the calibrated logit of a new class starts


class Draft(NamedTuple):
    card: Card
    knowledge: Knowledge
    head: Head  # a column for each class, and then for each part of `unknown`

    def logits(self, rows: Tensor) -> Tensor:
        logits, classes = self.head.logits(rows), len(self.card.classes)
        if self.card.unknown.kind != "output":
            return logits
        return torch.cat([logits[:, :classes], logits[:, classes:].amax(1, keepdim=True)], 1)

    def with_head(self, head: Head, classes: Sequence[str], temperature: float) -> "Draft":
        """Columns beyond the classes mean `unknown`."""
        spare = len(head.bias) - len(classes)
        shape = {"outputs": len(classes) + bool(spare), "unknown_parts": max(spare, 1)}
        changes = {
            "classes": list(classes),
            "architecture": self.card.architecture.model_copy(update=shape),
            "unknown": UnknownRule(kind="output") if spare else self.card.unknown,
            "temperature": temperature,
        }
        return Draft(self.card.model_copy(update=changes), self.knowledge, head)

    def widened(self, new: Sequence[str]) -> "Draft":
        """With an output for each of its labels and each new class. It never gives those added."""
        card, known = self.card, len(self.card.classes)
        both = torch.cat([self.head.weight, self.head.bias[None]])
        absent = both[:, :known].mean(1, keepdim=True)
        absent[-1] -= _ABSENT * card.temperature
        spare = absent if card.unknown.kind == "threshold" else both[:, known:]
        both = torch.cat([both[:, :known], absent.expand(-1, len(new)), spare], 1)
        head = self.head._replace(weight=both[:-1], bias=both[-1])
        statistics = self.knowledge.statistics and _padded(self.knowledge.statistics, len(new))
        wider = self.with_head(head, [*card.classes, *new], card.temperature)
        return wider._replace(knowledge=self.knowledge._replace(statistics=statistics))

    def corrected(self, correction: Head) -> "Draft":
        """`correction` is to the calibrated logits. Every part of `unknown` gets the same."""
        columns = torch.arange(len(self.head.bias)).clamp(max=len(correction.bias) - 1)
        head = self.head._replace(
            weight=self.head.weight / self.card.temperature + correction.weight[:, columns],
            bias=self.head.bias / self.card.temperature + correction.bias[columns],
        )
        return self.with_head(head, self.card.classes, 1.0)

    def built_on(self, earlier: Network) -> Network:
        network = Network(earlier.backbone, self.card.architecture)
        network.neck = earlier.neck
        for index in range(list(earlier.head).index(earlier.last_layer)):
            network.head[index] = earlier.head[index]
        network.last_layer.weight = nn.Parameter(self.head.weight.T.contiguous())
        network.last_layer.bias = nn.Parameter(self.head.bias.clone())
        return network.eval().requires_grad_(False)


def _padded(statistics: ClassStatistics, classes: int) -> ClassStatistics:
    return statistics._replace(
        counts=functional.pad(statistics.counts, (0, classes)),
        means=functional.pad(statistics.means, (0, 0, 0, classes)),
    )
