"""Changing one value of a stored file, and reading it in little memory."""

import contextlib
import re
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

import afield

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
ODD = st.sampled_from(
    [-1, 0, 1, 3, 4096, 10**6, 10**30, 1e-300, 0.5, "", "x", True, [], [10**6], {}]
)
TENSORS = st.sampled_from(
    [
        lambda own: own[:0] if own.ndim else own[None],
        lambda own: own[None],
        lambda own: own * 0,
        lambda own: -own,
        lambda own: own * 10**12,
        lambda own: own.double(),
        lambda own: own.long(),
        lambda own: own * torch.nan,
        lambda own: own + torch.inf,
    ]
)


def trials(count):
    shared = [HealthCheck.function_scoped_fixture]
    return settings(max_examples=count, suppress_health_check=shared, phases=[Phase.generate])


@contextlib.contextmanager
def under_a_cap():
    """One more gigabyte than the process has now."""
    import resource

    before = resource.getrlimit(resource.RLIMIT_DATA)
    used = int(Path("/proc/self/statm").read_text().split()[5]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_DATA, (used + 2**30, before[1]))
    try:
        yield
    except (afield.UserError, afield.RunError) as error:
        assert not re.search(r"out of memory|allocate|bad_alloc|\(\)\.", str(error))
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def places(content):
    for key in content if isinstance(content, dict) else range(min(len(content), 2)):
        yield content, key
        if isinstance(content[key], dict | list):
            yield from places(content[key])


def change(data, content, leave=()):
    holder, key = data.draw(
        st.sampled_from([own for own in places(content) if own[1] not in leave])
    )
    holder[key] = data.draw(ODD)
    return content
