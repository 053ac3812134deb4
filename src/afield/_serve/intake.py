"""Taking requests in, with bounds on their number, their size and their time."""

import asyncio
import contextlib
from collections.abc import Iterator

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

MOST_REQUESTS, MOST_BYTES, MOST_SECONDS = 256, 64 << 20, 60
_MOST_BYTES_IN_ALL = 1 << 30


class Intake:
    """Used only from the event loop, so it needs no lock."""

    def __init__(self) -> None:
        self.requests = self._bytes = 0

    @contextlib.contextmanager
    def place_for(self, request: Request) -> Iterator[None]:
        """Refuses before reading, and counts a body of no stated size as the largest."""
        size = int(request.headers.get("content-length", MOST_BYTES))
        _check_size(size)
        if self.requests >= MOST_REQUESTS or self._bytes + size > _MOST_BYTES_IN_ALL:
            raise HTTPException(503, "The queue is full. Try again shortly.", {"Retry-After": "1"})
        self.requests += 1
        self._bytes += size
        try:
            yield
        finally:
            self.requests -= 1
            self._bytes -= size


async def read_body(request: Request) -> bytes:
    parts, size = [], 0
    try:
        # A client that stalls would otherwise hold its place, and the shutdown, for ever.
        async with asyncio.timeout(MOST_SECONDS):
            async for part in request.stream():
                parts.append(part)
                _check_size(size := size + len(part))
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"The body did not arrive within {MOST_SECONDS} s.") from None
    return b"".join(parts)


def _check_size(size: int) -> None:
    if size > MOST_BYTES:
        raise HTTPException(
            413, f"The body is larger than the limit of {MOST_BYTES >> 20} MB. Shrink the image."
        )
