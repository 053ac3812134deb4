"""What the training-free methods share: a head solved from class means and target neighbours."""

from collections.abc import Callable, Iterable

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from afield._methods.base import Method
from afield._methods.step import Step
from afield.nn._queue import from_all_ranks

_MOST_TARGET_ROWS, _HOPS = 8192, 3
_SOURCE_SHARE = 0.5  # the weight of all source rows in the means, against all target rows
_FEWEST_A_CLASS = 10  # a smaller target counts for less, or a few images would set the means
_TYPICAL_MARGIN = 5.0  # between the two best logits, so that confidence is sane uncalibrated
Smooth = Callable[[Tensor], Tensor]


class SolvedHead(Method):
    class Config(Method.Config):
        shrinkage: float = Field(1.0, gt=0)
        neighbours: int = Field(10, ge=0, le=1000)
        rounds: int = Field(5, ge=0, le=100)

    config: Config
    defaults = {
        "model": {"freeze": True, "normalize": True, "head": []},
        "train": {"steps": 1, "sampler": "pooled"},
    }

    def first_groups(
        self, source: Tensor, labels: Tensor, target: Tensor, smooth: Smooth, groups: int
    ) -> Tensor:
        """The group that each target row starts in: a class, or a part of the unknown."""
        raise NotImplementedError

    def after_training(self, steps: Iterable[Step]) -> None:
        layer, source, labels, target = self._collect(steps)
        rows, groups = source, layer.out_features
        weight, bias = discriminant(source, labels, groups, self.config.shrinkage)
        if len(target):
            per_class = len(target) // self.setting.classes
            # Smoothing over more neighbours than a class has would erase the class.
            smooth = neighbour_mean(target, min(self.config.neighbours, per_class // 3))
            rows = torch.cat([source, target])
            shares = torch.ones(len(rows))
            counted = max(len(target), _FEWEST_A_CLASS * self.setting.classes)
            shares[: len(source)] = _SOURCE_SHARE * counted / len(source)
            guess = self.first_groups(source, labels, target, smooth, groups)
            for _ in range(self.config.rounds):
                members = torch.cat([labels, guess])
                weight, bias = discriminant(rows, members, groups, self.config.shrinkage, shares)
                guess = smooth(target @ weight + bias).argmax(1)
        best = (rows @ weight + bias).topk(2).values
        scale = _TYPICAL_MARGIN / (best[:, 0] - best[:, 1]).mean().clamp(min=1e-3)
        layer.weight.copy_(scale * weight.T)
        layer.bias.copy_(scale * bias)

    def _collect(self, steps: Iterable[Step]) -> tuple[nn.Linear, Tensor, Tensor, Tensor]:
        """The head's last layer, and what reaches it of each distinct source and target row."""
        source, target = [], []
        for step in steps:
            head = list(step._runner.head.children())
            last = max(index for index, part in enumerate(head) if isinstance(part, nn.Linear))
            parts = [rows for rows in (step.source, step._target) if rows]
            inputs, domains = (
                torch.cat(t) for t in zip(*((r.inputs, r.domains) for r in parts), strict=True)
            )
            features = step.run(inputs, domains, styled=False, update_statistics=False).features
            features, count = nn.Sequential(*head[:last])(features), len(step.source)
            source.append(torch.cat([features[:count], step.source.labels[:, None]], 1))
            target.append(features[count:])
        layer = head[last]
        assert isinstance(layer, nn.Linear)
        labelled = from_all_ranks(torch.cat(source)).cpu().unique(dim=0)
        unlabelled = torch.cat(target)[:_MOST_TARGET_ROWS]
        if len(unlabelled):
            unlabelled = from_all_ranks(unlabelled)[:_MOST_TARGET_ROWS].cpu().unique(dim=0)
        return layer, labelled[:, :-1], labelled[:, -1].long(), unlabelled.cpu()


def group_means(rows: Tensor, members: Tensor, groups: int, shares: Tensor | None = None) -> Tensor:
    """Zero for an empty group."""
    shares = torch.ones(len(rows)) if shares is None else shares
    sums = rows.new_zeros(groups, rows.shape[1]).index_add_(0, members, rows * shares[:, None])
    return sums / members.bincount(shares, groups).clamp(min=1e-12)[:, None].float()


def discriminant(
    rows: Tensor, members: Tensor, groups: int, shrinkage: float, shares: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Linear discriminant analysis: Gaussians with one covariance, shrunk towards a sphere."""
    centre = rows.mean(0)
    rows = rows - centre
    residuals = rows - group_means(rows, members, groups)[members]
    covariance = residuals.T @ residuals
    covariance /= covariance.diagonal().mean().clamp(min=1e-12)
    means = group_means(rows, members, groups, shares)
    weight = torch.linalg.solve(covariance + shrinkage * torch.eye(len(centre)), means.T)
    bias = -(means.T * weight).sum(0) / 2
    lowest = (rows @ weight + bias).min()
    bias = torch.where(members.bincount(minlength=groups) > 0, bias, lowest)
    return weight, bias - centre @ weight


def neighbour_mean(rows: Tensor, count: int) -> Smooth:
    """Averages a value for each row over its mutual nearest neighbours, a few times over."""
    unit = functional.normalize(rows)
    nearest = torch.cat([(part @ unit.T).topk(count + 1).indices for part in unit.split(1024)])
    own = torch.arange(len(rows))
    mutual = (nearest[nearest] == own[:, None, None]).any(2) & (nearest != own[:, None])
    nearest = torch.cat([own[:, None], nearest], 1)
    shares = functional.normalize(functional.pad(mutual.float(), (1, 0), value=1), p=1)

    def smooth(values: Tensor) -> Tensor:
        for _ in range(_HOPS):
            values = functional.embedding_bag(
                nearest, values, mode="sum", per_sample_weights=shares
            )
        return values

    return smooth
