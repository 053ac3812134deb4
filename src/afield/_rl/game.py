"""envpool's CoinRun, as the vector environment that stable-baselines3 expects."""

from typing import Any

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray
from stable_baselines3.common.vec_env import VecEnv

from afield._errors import UserError
from afield._rl.blotches import blotched
from afield._rl.settings import AgentConfig
from afield._seeds import derive_seed

COIN = 10.0  # the return of a level that is won
_UNSEEN_LEVELS = 10**9


class CoinRun(VecEnv):  # type: ignore[misc]
    """Rewards are in coins, so that the value loss does not swamp the policy's."""

    render_mode = None

    def __init__(
        self, config: AgentConfig, count: int, unseen: bool, *purpose: object, blotches: int = 0
    ) -> None:
        try:
            import envpool

            self._pool = envpool.make(
                f"Coinrun{config.difficulty.title()}-v0",
                env_type="gymnasium",
                num_envs=count,
                seed=derive_seed(config.seed, *purpose) % 2**30,
                start_level=config.levels if unseen else 0,
                num_levels=_UNSEEN_LEVELS if unseen else config.levels,
            )
        except ImportError as error:
            raise UserError(
                f"CoinRun cannot start ({error}). It needs Qt 5: on Debian and Ubuntu, run"
                " apt-get install libqt5gui5"
            ) from None
        images = spaces.Box(0, 255, self._pool.observation_space.shape, np.uint8)
        super().__init__(count, images, spaces.Discrete(self._pool.action_space.n))
        self._returns, self._blotches = np.zeros(count), blotches
        self._random = np.random.default_rng(derive_seed(config.seed, "blotches", *purpose))
        self.finished: list[tuple[int, float]] = []  # each episode's environment and return

    def reset(self) -> Any:
        self._returns[:] = 0
        return blotched(self._pool.reset()[0], self._blotches, self._random)

    def step_async(self, actions: NDArray[np.int64]) -> None:
        self._actions = actions

    def step_wait(self) -> Any:
        images, rewards, ended, cut_off, _ = self._pool.step(self._actions.astype(np.int32))
        self._returns += rewards
        done = ended | cut_off
        if len(rows := np.flatnonzero(done).astype(np.int32)):
            self.finished += zip(rows.tolist(), self._returns[rows].tolist(), strict=True)
            self._returns[rows] = 0
            # envpool would spend the next action on the reset.
            images = images.copy()
            images[rows] = self._pool.reset(rows)[0]
        images = blotched(images, self._blotches, self._random)
        return images, rewards / COIN, done, [{} for _ in range(self.num_envs)]

    def close(self) -> None:
        self._pool.close()

    def get_attr(self, attr_name: str, indices: Any = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: Any = None) -> None:
        setattr(self, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: Any = None, **kwargs: Any) -> Any:
        raise AttributeError(f"The games run inside envpool, and have no method {method_name}.")

    def env_is_wrapped(self, wrapper_class: Any, indices: Any = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
