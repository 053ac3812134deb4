"""The domains that an aligning method compares: source and target, or else the sources."""

import itertools
from collections.abc import Callable

import torch
from torch import Tensor

from afield._methods.base import Setting
from afield._methods.step import Pass


def compared_domains(main: Pass, setting: Setting) -> Tensor:
    return main.is_target if setting.has_target else main.domains


def mean_distance(
    main: Pass, setting: Setting, distance: Callable[[Tensor, Tensor], Tensor]
) -> Tensor:
    """Between source and target, or averaged over the pairs of sources in the batch."""
    if setting.has_target:
        return distance(main.source.features, main.target.features)
    groups = [main.features[main.domains == domain] for domain in main.domains.unique()]
    distances = [distance(*pair) for pair in itertools.combinations(groups, 2)]
    return torch.stack(distances).mean() if distances else main.features.new_zeros(())
