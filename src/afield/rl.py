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
    """An image network with MixStyle, for a stable-baselines3 agent that must cope with new looks.

    It is the three-stage residual network of IMPALA (Espeholt et al., 2018). Styles are mixed in
    training mode alone, which stable-baselines3 sets for updates and not for acting.

    A call takes `observations` (N, C, H, W) as floats, and returns features (N, features_dim).

    Args:
        observation_space: The environment's space of images, shaped (C, H, W). An agent passes it
            for you, and takes the other arguments as "features_extractor_kwargs".
        features_dim: The width of the output.
        sites: The stages, from 1 to 3, after which styles are mixed. Empty gives a plain network.
        p: The chance that a batch is mixed at each site.
        alpha: How evenly two styles are blended, as in `afield.nn.MixStyle`.

    Example:
        >>> import torch
        >>> from gymnasium.spaces import Box
        >>> from afield.rl import ImpalaFeatures
        >>> network = ImpalaFeatures(Box(0, 255, (3, 64, 64), "uint8"))
        >>> network(torch.rand(2, 3, 64, 64)).shape
        torch.Size([2, 256])
        >>> policy_kwargs = {"features_extractor_class": ImpalaFeatures}  # to give to PPO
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
