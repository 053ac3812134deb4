"""Working through many files on all cores, in order and in bounded memory."""

import itertools
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from afield._data.decode import Unreadable

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_MOST_THREADS = 16


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def chunks(items: Iterable[_Item], size: int) -> Iterator[list[_Item]]:
    remaining = iter(items)
    while chunk := list(itertools.islice(remaining, size)):
        yield chunk


def attempt_each(
    work: Callable[[_Item], _Result], items: Iterable[_Item]
) -> Iterator[_Result | Unreadable]:
    """`work` of each item, or why it was unreadable. Threads do, as Pillow releases the GIL."""

    def attempt(item: _Item) -> _Result | Unreadable:
        try:
            return work(item)
        except Unreadable as reason:
            return Unreadable(str(reason))  # without the traceback, which holds the pixels

    threads = min(cores(), _MOST_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        pending: deque[Future[list[_Result | Unreadable]]] = deque()
        for chunk in chunks(items, 8):
            pending.append(pool.submit(list, map(attempt, chunk)))
            if len(pending) > 2 * threads:
                yield from pending.popleft().result()
        for future in pending:
            yield from future.result()
