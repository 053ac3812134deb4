"""Made-up source rows with a model's class statistics, for fitting a head without the sources."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from afield._model.statistics import ClassStatistics, group_means

_MOST_ROWS = 8192


def stand_ins(statistics: ClassStatistics, weight: Tensor) -> tuple[Tensor, Tensor] | None:
    """Rows and labels with exactly these means and this covariance. `weight` is the head's.

    None if the statistics hold too few means, as where most classes have one image.
    """
    counts, means, spread = statistics
    if 2 * int((known := means.any(1)).sum()) < len(means):
        return None
    wanted = min(max(int(counts.sum()), 2 * len(spread) + len(counts)), _MOST_ROWS)
    labels = torch.repeat_interleave((counts * (wanted / counts.sum())).ceil().long().clamp(min=2))
    noise = torch.randn(len(labels), len(spread), generator=torch.Generator().manual_seed(0))
    even = torch.linalg.qr(noise - group_means(noise, labels, len(counts))[labels]).Q
    means = torch.where(
        known[:, None], means, _guessed_means(means[known], weight[:, : len(means)])
    )
    return means[labels] + len(labels) ** 0.5 * even @ spread, labels


def _guessed_means(known: Tensor, weight: Tensor) -> Tensor:
    """A class of one image stores no mean. Its weights point roughly that way."""
    centre = known.mean(0)
    reach = (known - centre).norm(dim=1).mean()
    return centre + reach * normalize((weight - weight.mean(1, keepdim=True)).T)  # type: ignore[no-any-return]
