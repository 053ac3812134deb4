"""All that changes during training, in one file."""

from pathlib import Path

import torch
from torch import Tensor, nn

from afield._engine.averaging import Average
from afield._engine.objective import Objective
from afield._engine.optimizer import Optimizer
from afield._errors import RunError
from afield._files import damaged
from afield._model.tensor_file import read_tensors, write_tensors

FORMAT = 1


class Checkpoint:
    def __init__(
        self, path: Path, objective: Objective, optimizer: Optimizer, average: Average, frozen: bool
    ) -> None:
        self.path, self._optimizer = path, optimizer
        network = objective.network
        self._modules: dict[str, nn.Module] = {"neck": network.neck, "head": network.head}
        self._modules |= {f"method {name}": method for name, method in objective.methods.items()}
        self._modules["average"] = average
        if not frozen:
            self._modules["backbone"] = network.backbone

    def save(self, steps_done: int) -> None:
        parts = {name: module.state_dict() for name, module in self._modules.items()}
        parts["optimizer"] = self._optimizer.state_dict()
        tensors = {
            f"{part}/{key}": value for part, state in parts.items() for key, value in state.items()
        }
        if broken := next(
            (name for name, value in tensors.items() if not value.isfinite().all()), None
        ):
            raise RunError(
                f"{broken} is not finite after step {steps_done}. Train again with a lower --lr."
            )
        write_tensors(self.path, {**tensors, "steps_done": torch.tensor(steps_done)}, FORMAT)

    def load(self) -> int:
        """Returns the number of steps done, which is 0 before the first checkpoint."""
        if not self.path.exists():
            return 0
        tensors = read_tensors(self.path, FORMAT)[0]

        def part(name: str) -> dict[str, Tensor]:
            return {
                key.partition("/")[2]: value
                for key, value in tensors.items()
                if key.startswith(f"{name}/")
            }

        try:
            for name, module in self._modules.items():
                module.load_state_dict(part(name))
            self._optimizer.load_state_dict(part("optimizer"))
            return int(tensors["steps_done"])
        except (RuntimeError, KeyError, ValueError) as error:
            raise damaged(self.path, f"it does not fit config.toml: {error}") from None
