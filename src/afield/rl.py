"""A feature extractor with MixStyle for stable-baselines3. Needs the `rl` extra."""

from collections.abc import Sequence
from typing import Any

import torch
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import Tensor, nn

from afield.nn import MixStyle

__all__ = ["ImpalaFeatures"]
_CHANNELS = (16, 32, 32)


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first, self.second = (nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2))

    def forward(self, x: Tensor) -> Tensor:
        change: Tensor = self.second(self.first(x.relu()).relu())
        return x + change


class ImpalaFeatures(BaseFeaturesExtractor):  # type: ignore[misc]
    """The IMPALA network (Espeholt et al., 2018), for any environment of images.

    Pass it as `policy_kwargs={"features_extractor_class": ImpalaFeatures}`. Styles are mixed in
    training mode alone, which stable-baselines3 sets for updates and not for acting.

    Args:
        features_dim: the width of the output.
        sites: after which of the three stages to mix styles. Empty for a plain network.
        p, alpha: as in `afield.nn.MixStyle`.
    """

    def __init__(
        self,
        observation_space: Any,
        features_dim: int = 256,
        *,
        sites: Sequence[int] = (1, 2),
        p: float = 1.0,
        alpha: float = 0.3,
    ) -> None:
        super().__init__(observation_space, features_dim)
        if len(observation_space.shape) != 3 or not set(sites) <= {1, 2, 3}:
            raise ValueError("Expected observations shaped (C, H, W), and sites from 1 to 3.")
        self.stages, inputs = nn.Sequential(), observation_space.shape[0]
        for site, channels in enumerate(_CHANNELS, 1):
            entry = (nn.Conv2d(inputs, channels, 3, padding=1), nn.MaxPool2d(3, 2, 1))
            mix = MixStyle(p, alpha) if site in sites else nn.Identity()
            self.stages.append(nn.Sequential(*entry, _Residual(channels), _Residual(channels), mix))
            inputs = channels
        height, width = (-(-side // 2 ** len(_CHANNELS)) for side in observation_space.shape[1:])
        self.output = nn.Linear(inputs * height * width, features_dim)

    def forward(self, observations: Tensor) -> Tensor:
        layout = torch.contiguous_format if observations.is_mps else torch.channels_last
        maps = self.stages(observations.contiguous(memory_format=layout))
        features: Tensor = self.output(maps.relu().flatten(1))
        return features.relu()
