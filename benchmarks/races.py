"""Timing rivals in turn, so that a machine's changing speed falls on all alike."""

import time
from collections.abc import Callable, Mapping
from statistics import median


def race(
    rivals: Mapping[str, Callable[[], object]], rounds: int, warm: bool = True
) -> dict[str, list[float]]:
    """Seconds in each round, after one that warms up if `warm`."""
    seconds: dict[str, list[float]] = {name: [] for name in rivals}
    for _ in range(rounds + warm):
        for name, work in rivals.items():
            start = time.perf_counter()
            work()
            seconds[name].append(time.perf_counter() - start)
    return {name: own[warm:] for name, own in seconds.items()}


def speedup(ours: list[float], theirs: list[float]) -> str:
    ratios = [slow / fast for fast, slow in zip(ours, theirs, strict=True)]
    return f"{median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f})"
