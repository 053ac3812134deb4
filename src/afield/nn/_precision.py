"""Keeping statistics, kernels and losses out of reduced precision."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

_Function = TypeVar("_Function", bound=Callable[..., Any])


def widen(x: Tensor) -> Tensor:
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


def full_precision(function: _Function) -> _Function:
    """Widen tensor arguments and leave autocast, which would narrow each matmul again."""

    def prepare(value: object) -> object:
        return widen(value) if isinstance(value, Tensor) else value

    @functools.wraps(function)
    def wrapped(*args: object, **kwargs: object) -> object:
        device = next(v.device for v in (*args, *kwargs.values()) if isinstance(v, Tensor))
        with torch.autocast(device.type, enabled=False):
            return function(*map(prepare, args), **{k: prepare(v) for k, v in kwargs.items()})

    return cast(_Function, wrapped)
