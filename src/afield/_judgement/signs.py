"""Signs of a model's mistakes on a target, which need no label and no source image."""

import torch
from torch import Tensor
from torch.nn import functional

from afield._model.statistics import ClassStatistics

_MOST_NEIGHBOURS = 10


def rival_agreement(sources: ClassStatistics, rows: Tensor, answers: Tensor) -> float | None:
    """How often two other heads give the same answer.

    They see the rows about their own mean and never label the target, so a class that has
    captured the model's answers has not captured theirs. One goes by distance, and one by angle.
    """
    has_mean = sources.means.any(1)
    judged = functional.pad(has_mean, (0, 1))[answers]  # `unknown` has no mean
    if has_mean.sum() < 2 or not judged.any():
        return None
    rows, answers, means = rows[judged], answers[judged], sources.means - _centre(sources)
    # The covariance plus a sphere of its mean variance, inverted along the spread's directions.
    variances = sources.spread.square().sum(1, keepdim=True)
    sphere = (variances.sum() / rows.shape[1]).clamp(min=1e-12)
    weight = means.T - sources.spread.T @ (sources.spread @ means.T / (variances + sphere))
    lengths = (means.T * weight).sum(0).clamp(min=1e-12)
    scores = ((rows - rows.mean(0)) @ weight).masked_fill(~has_mean, -torch.inf)
    rivals = torch.stack([scores - lengths / 2, scores / lengths.sqrt()]).argmax(2)
    return float((rivals == answers).float().mean())


def neighbour_agreement(rows: Tensor, answers: Tensor, classes: int) -> float | None:
    """How often an image gets the answer that most of its look-alikes in the target do."""
    if not (count := min(_MOST_NEIGHBOURS, len(rows) // classes // 3)):
        return None
    unit = functional.normalize(rows - rows.mean(0))
    nearest = (unit @ unit.T).fill_diagonal_(-torch.inf).topk(count).indices
    return float((answers[nearest].mode().values == answers).float().mean())


def share_overlap(sources: ClassStatistics, answers: Tensor) -> float:
    """How much of the answers' class shares is also the sources'. Half of chance is let off."""
    counts = answers.bincount(minlength=len(sources.counts))[: len(sources.counts)]
    expected = sources.counts / sources.counts.sum() * counts.sum()
    excess = (counts - expected - expected.sqrt() / 2 - 0.5).clamp(min=0).sum()
    return 1 - float(excess / counts.sum().clamp(min=1))


def distance(sources: ClassStatistics, rows: Tensor) -> float:
    """Of the target from the sources' centre, over that of a typical class."""
    centre, has_mean = _centre(sources), sources.means.any(1)
    usual = (sources.means[has_mean] - centre).square().sum(1).mean().nan_to_num().sqrt()
    return min(float((rows.mean(0) - centre).norm() / usual.clamp(min=1e-6)), 1000)


def _centre(sources: ClassStatistics) -> Tensor:
    weights = (sources.counts * sources.means.any(1)).float()
    return weights @ sources.means / weights.sum().clamp(min=1)
