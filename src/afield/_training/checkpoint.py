"""All that changes during training, in one file."""

from pathlib import Path

import torch
from torch import Tensor, nn

from afield._encoders.weight_names import INSIDE, comparable, renamed
from afield._errors import RunError
from afield._files import damaged
from afield._store import formats
from afield._store.tensors import read_tensors, write_tensors
from afield._torch_engine.backbones import Backbone
from afield._torch_engine.tensors import as_arrays, as_tensors
from afield._training.averaging import Average
from afield._training.objective import Objective
from afield._training.optimizer import Optimizer

_DERIVED = "relative_position_index"  # a table of Swin's that only some versions store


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
        self._stored_names = _stored_names(network.backbone)
        # An average numbers its weights, and their order too differs between versions.
        self._averaged = [name for name, p in network.named_parameters() if p.requires_grad]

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
        names = {comparable(own): stored for own, stored in self._stored_names.items()}
        numbers = {str(number): name for number, name in enumerate(self._averaged)}
        tensors = {renamed(_respelled(k, numbers), names): v for k, v in tensors.items()}
        tensors["steps_done"] = torch.tensor(steps_done)
        write_tensors(self.path, as_arrays(tensors), formats.CHECKPOINT)

    def load(self) -> int:
        """Returns the number of steps done, which is 0 before the first checkpoint."""
        if not self.path.exists():
            return 0
        names = {
            comparable(n): own for own, also in self._stored_names.items() for n in (own, also)
        }
        numbers = {name: str(number) for number, name in enumerate(self._averaged)}
        tensors = {
            _respelled(renamed(key, names), numbers): value
            for key, value in as_tensors(read_tensors(self.path, formats.CHECKPOINT)[0]).items()
            if not key.endswith(_DERIVED)
        }

        def part(name: str) -> dict[str, Tensor]:
            return {
                key.partition("/")[2]: value
                for key, value in tensors.items()
                if key.startswith(f"{name}/")
            }

        try:
            if not all(value.isfinite().all() for value in tensors.values()):
                raise ValueError("some of its numbers are not finite")
            for name, module in self._modules.items():
                derived = {k: v for k, v in module.state_dict().items() if k.endswith(_DERIVED)}
                module.load_state_dict(derived | part(name))
            self._optimizer.load_state_dict(part("optimizer"))
            if (done := int(tensors["steps_done"])) < 0:
                raise ValueError("it has done fewer than no steps")
            return done
        except (RuntimeError, KeyError, ValueError, OverflowError) as error:
            raise damaged(self.path, f"it does not fit config.toml: {error}") from None


def _stored_names(backbone: Backbone) -> dict[str, str]:
    """From the inner names of a transformers model's weights to those that afield stores."""
    stored = {id(value): name for name, value in backbone.stored_state().items()}
    return {
        name.removeprefix(INSIDE): stored.get(id(value), name).removeprefix(INSIDE)
        for name, value in backbone.state_dict(keep_vars=True).items()
        if name.startswith(INSIDE)
    }


def _respelled(key: str, spellings: dict[str, str]) -> str:
    """The key of an averaged weight, with its number or name replaced."""
    mean, dot, weight = key.partition(".")
    return mean + dot + spellings.get(weight, weight) if key.startswith("average/") else key
