"""Whether the cache, the matching of ids and the search for near copies grow in line with the data.

python benchmarks/growth.py
"""

import hashlib
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scale import print_table

from afield._encoders.row_cache import RowCache
from afield._images.near_copies import near_sets, sketch_of
from afield._images.parallel import chunks
from afield._readers.reading import read_path


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    assert work()
    return time.perf_counter() - start


def cache(count: int, folder: Path) -> dict[str, float]:
    keys = [hashlib.sha256(b"%d" % n).hexdigest()[:48] for n in range(count)]
    rows, row = RowCache(folder / "rows", writes=True), bytes(4 * 384)
    batches = (dict.fromkeys(own, row) for own in chunks(sorted(keys), 16))
    return {
        "filling the cache": timed(lambda: [rows.write(batch) for batch in batches]),
        "reading it, in another order": timed(lambda: all(map(rows.read, keys))),
    }


def ids(count: int, folder: Path) -> dict[str, float]:
    (folder / "images").mkdir()
    for n in range(count):
        if n % 50_000 == 0:  # links are quick to make, and a file can have only so many
            (original := folder / f"{n}.empty").touch()
        (folder / f"images/id{n}.jpg").hardlink_to(original)
    (table := folder / "train.csv").write_text(
        "id,label\n" + "".join(f"id{n},{n % 9}\n" for n in range(count))
    )
    return {"matching ids to files": timed(lambda: len(read_path(str(table)).records) == count)}


def near_copies(count: int) -> dict[str, float]:
    random, sketches = np.random.default_rng(0), {}
    for n in range(count):
        if n % 100 != 1:  # which is a darker copy of the one before
            pixels = random.integers(0, 256, (16, 16, 3), np.uint8).repeat(4, 0).repeat(4, 1)
        sketches[f"{n}"] = sketch_of(pixels - pixels // 10 * (n % 100 == 1))
    return {"near copies": timed(lambda: len(near_sets(sketches)) >= 0.0099 * count)}


def main() -> None:
    found = []
    for count in (100_000, 1_000_000):
        with tempfile.TemporaryDirectory() as folder:
            found.append(
                cache(count, Path(folder)) | ids(count, Path(folder)) | near_copies(count // 10)
            )
    small, large = found
    rows = (
        (n, f"{small[n]:.1f} s", f"{large[n]:.1f} s", f"{large[n] / small[n]:.1f}×") for n in small
    )
    print_table(("", "small", "ten times as many", "growth"), *rows)


if __name__ == "__main__":
    main()
