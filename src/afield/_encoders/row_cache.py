"""Rows of bytes by key, in one SQLite file of bounded size that several processes may share."""

import contextlib
import os
import sqlite3
import threading
import weakref
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

from afield._console import log
from afield._errors import UserError, first_line

_USUAL_GB, _WAIT_SECONDS = 20.0, 5
_DROPPED_SHARE = 0.1  # of the rows, the oldest first, whenever the file is full
# With the usual journal, as a write-ahead log needs memory that two machines cannot share.
_SETUP = """
    PRAGMA page_size = 16384;
    PRAGMA synchronous = OFF;
    PRAGMA auto_vacuum = INCREMENTAL;
    CREATE TABLE IF NOT EXISTS rows (age INTEGER PRIMARY KEY, key TEXT UNIQUE, row BLOB);
"""
# The files that have had their one warning. This process no longer waits for their locks.
_failed: set[Path] = set()


class RowCache:
    """A run can do without it, so trouble with the file only means that a row is not there."""

    def __init__(self, file: Path, *, writes: bool) -> None:
        self._file, self._writes, self._most_bytes = file.absolute(), writes, _most_bytes()
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._is_set_up = False

    def holds(self, key: str) -> bool:
        return self._first("SELECT 1 FROM rows WHERE key = ?", key) is not None

    def holds_any(self, prefix: str) -> bool:
        query = "SELECT 1 FROM rows WHERE key >= ?1 AND key < ?1 || '~' LIMIT 1"
        return self._first(query, prefix) is not None

    def read(self, key: str) -> bytes | None:
        content = self._first("SELECT row FROM rows WHERE key = ?", key)
        is_whole = isinstance(content, bytes) and content[-4:] == _checksum(key, content[:-4])
        return content[:-4] if isinstance(content, bytes) and is_whole else None

    def write(self, rows: Mapping[str, bytes]) -> None:
        if not (self._writes and rows and self._most_bytes):
            return
        checked = ((key, row + _checksum(key, row)) for key, row in rows.items())
        with self._guarded("add to"), self._opened() as connection:
            if not self._is_set_up:  # only now, as it writes, and a read-only file can be read
                connection.executescript(_SETUP)
                self._is_set_up = True
            connection.executemany("REPLACE INTO rows (key, row) VALUES (?, ?)", checked)
            while _bytes_in(connection) > self._most_bytes and _drop_oldest(connection):
                connection.executescript("PRAGMA incremental_vacuum")

    def has_room_for(self, row: bytes) -> bool:
        """A larger one would push out most of the others."""
        return 4 * len(row) <= self._most_bytes

    def _first(self, query: str, key: str) -> object:
        with self._guarded("read"):
            if not (self._writes or self._file.exists()):  # connecting would create it
                return None
            connection = self._opened()
            if self._is_set_up or connection.execute("PRAGMA table_info(rows)").fetchall():
                return next(iter(connection.execute(query, (key,)).fetchall()), [None])[0]
        return None

    def _opened(self) -> sqlite3.Connection:
        if self._connection is None:
            if self._writes:
                self._file.parent.mkdir(parents=True, exist_ok=True)
            # By its path, as SQLite refuses a URI that names a server, which a UNC path's does.
            self._connection = sqlite3.connect(self._file, _WAIT_SECONDS, check_same_thread=False)
            self._close = weakref.finalize(self, self._connection.close)
        if self._file in _failed:
            self._connection.execute("PRAGMA busy_timeout = 0")
        return self._connection

    @contextlib.contextmanager
    def _guarded(self, verb: str) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except (sqlite3.Error, OSError) as error:
                is_damaged = type(error) is sqlite3.DatabaseError
                if (is_damaged and self._started_again()) or self._file in _failed:
                    return
                _failed.add(self._file)
                log.warning(
                    f"Cannot {verb} the feature cache {self._file} ({first_line(error)}). Going on"
                    " without it where need be. AFIELD_CACHE names another folder for it."
                )

    def _started_again(self) -> bool:
        if not (self._writes and self._connection):
            return False
        self._close()
        self._connection, self._is_set_up = None, False
        with contextlib.suppress(OSError):
            self._file.unlink(missing_ok=True)
            return True
        return False


def _most_bytes() -> float:
    given = os.environ.get("AFIELD_CACHE_GB") or _USUAL_GB
    with contextlib.suppress(ValueError):
        if float(given) >= 0:
            return float(given) * (1 << 30)
    raise UserError(f"AFIELD_CACHE_GB must be a number of gigabytes, and it is '{given}'.")


def _bytes_in(connection: sqlite3.Connection) -> int:
    query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    return int(connection.execute(query).fetchall()[0][0])


def _drop_oldest(connection: sqlite3.Connection) -> bool:
    last = "(SELECT min(age) FROM rows) * (1 - ?1) + (SELECT max(age) FROM rows) * ?1"
    query = f"DELETE FROM rows WHERE age <= {last} + 0.5"
    return connection.execute(query, (_DROPPED_SHARE,)).rowcount > 0


def _checksum(key: str, row: bytes) -> bytes:
    return zlib.crc32(key.encode() + row).to_bytes(4)
