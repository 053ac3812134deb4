"""The processes of one job. With one process, everything here does nothing."""

import contextlib
import importlib
import inspect
import itertools
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel

from afield._console import log
from afield._errors import RunError, UserError

_Value = TypeVar("_Value")
_Answer = TypeVar("_Answer")
_ANSWERS_A_TURN = 256


def launched() -> bool:
    """Whether torchrun started this process."""
    return all(name in os.environ for name in ("RANK", "WORLD_SIZE", "MASTER_ADDR"))


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    count: int = 1

    @property
    def first(self) -> bool:
        return self.rank == 0

    def gather(self, value: _Value) -> list[_Value]:
        """Every rank's value, on every rank."""
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values

    def on_first(self, action: Callable[[], object]) -> None:
        """The first rank acts, as the one writer. All wait for it, and all get its error."""
        failure: Exception | None = None
        if self.first:
            try:
                action()
            except (UserError, RunError) as error:
                failure = error
        if shared := self.gather(failure)[0]:
            raise failure or shared

    def shared_out(
        self, work: Callable[[Sequence[_Value]], Tensor], items: Sequence[_Value], unit: int
    ) -> Tensor:
        """The rows of `work(items)`, with each rank doing a part made of whole units."""
        size = -(-len(items) // (unit * self.count)) * unit
        return torch.cat(self.gather(work(items[self.rank * size :][:size]).cpu()))

    def in_turn(
        self, work: Callable[[Sequence[_Value]], Iterator[_Answer]], items: Sequence[_Value]
    ) -> Iterator[_Answer]:
        """One answer for each item, in order and as they come. Every rank must take them all."""
        own = work(items[self.rank :: self.count])

        def joined() -> Iterator[_Answer]:
            for _ in range(0, len(items), _ANSWERS_A_TURN * self.count):
                parts = self.gather(list(itertools.islice(own, _ANSWERS_A_TURN)))
                yield from (p[n] for n in range(len(parts[0])) for p in parts if n < len(p))

        return own if self.count == 1 else joined()

    def wrap(self, module: nn.Module) -> nn.Module:
        if self.count == 1:
            return module
        # A broadcast of buffers would overwrite the methods' queues.
        renamed = "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters
        options: dict[str, Any] = {
            "forward_sync_buffers" if renamed else "broadcast_buffers": False
        }
        return DistributedDataParallel(module, find_unused_parameters=True, **options)

    def average(self, tensors: list[Tensor]) -> None:
        """Replace each by its mean over the ranks."""
        if self.count > 1 and tensors:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            distributed.all_reduce(flat)
            for tensor, mean in zip(
                tensors, (flat / self.count).split([t.numel() for t in tensors]), strict=True
            ):
                tensor.copy_(mean.view(tensor.shape))


@contextlib.contextmanager
def joining(device: torch.device) -> Iterator[Ranks]:
    if not launched() or os.environ["WORLD_SIZE"] == "1":
        yield Ranks()
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    ours, level = not distributed.is_initialized(), log.level
    if ours:
        # Imported later, it would keep the group as a default argument. The group's threads would
        # then outlive it, and now and then abort the process as Python exits.
        importlib.import_module("torch.distributed.nn")
        fast = device.type == "cuda" and distributed.is_nccl_available()  # not on Windows
        distributed.init_process_group("nccl" if fast else "gloo")
    ranks = Ranks(distributed.get_rank(), distributed.get_world_size())
    if not ranks.first:
        log.setLevel(logging.ERROR)
    try:
        yield ranks
    finally:
        log.setLevel(level)
        if ours:
            distributed.destroy_process_group()
