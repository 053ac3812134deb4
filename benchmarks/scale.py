"""How time and memory grow with the data: python benchmarks/scale.py --out DIR

Each figure is one `afield` command in a process of its own, on the CPU, on images made under DIR.
Finished measurements are kept in DIR/results.json and skipped; delete it to measure again.
Runs on Linux and macOS.
"""

import argparse
import io
import json
import os
import platform
import random
import shutil
import struct
import sys
import time
import zlib
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from PIL import Image

DOMAINS, CLASSES, SIDE = 4, 10, 32
FEWEST = DOMAINS * CLASSES  # so few images that their time is the fixed cost of a command
PHOTOS = {"small.jpg": (64, 48), "large.jpg": (4000, 3000), "large.png": (4000, 3000)}
PHOTO_ROWS = 40
CLAIMED_SIDE = 50_000
TINY_MODEL = "--backbone digits --image-size 16 --method erm --steps 2 --device cpu"
# A checkpoint after every step lets the first step be seen from outside.
SHORT_RUN = (
    "--recipe pacs-short --method erm --steps 3 --device cpu"
    " --set data.validation=0.002 --set train.checkpoint_seconds=0"
)


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def write_domain(folder: Path, count: int) -> None:
    """Noise, so that no two files are copies, which afield would decode only once."""
    generator = random.Random(folder.name)
    for label in range(CLASSES):
        (folder / f"class{label}").mkdir(parents=True, exist_ok=True)
    for n in range(count):
        image = Image.frombytes("RGB", (SIDE, SIDE), generator.randbytes(3 * SIDE**2))
        image.save(folder / f"class{n % CLASSES}" / f"{n}.jpg")


def write_photo(file: Path, size: tuple[int, int]) -> None:
    """One photo, and a list that names it many times. predict decodes it for every row."""
    Image.radial_gradient("L").resize(size).convert("RGB").save(file)
    Path(f"{file}.txt").write_text(f"{file.name}\n" * PHOTO_ROWS)


def write_claim(file: Path, side: int) -> None:
    """A PNG of 8 × 8 pixels whose header gives `side`."""
    Image.new("RGB", (8, 8)).save(buffer := io.BytesIO(), "PNG")
    content = bytearray(buffer.getvalue())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    file.write_bytes(content)


def prepare(out: Path, sizes: list[int]) -> None:
    # In other processes, since a command's peak memory starts from that of the one that starts it.
    with ProcessPoolExecutor() as pool:
        for size in sizes:
            if not (done := out / f"{size}.done").exists():
                folders = [out / str(size) / f"domain{n}" for n in range(DOMAINS)]
                counts = [len(range(n, size, DOMAINS)) for n in range(DOMAINS)]
                list(pool.map(write_domain, folders, counts))
                done.touch()
        list(pool.map(write_photo, [out / name for name in PHOTOS], PHOTOS.values()))
    write_claim(out / "usual.png", 8)
    write_claim(out / "huge.png", CLAIMED_SIDE)
    os.sync()


class Bench:
    def __init__(self, out: Path) -> None:
        self.out, self._file = out, out / "results.json"
        self._results = json.loads(self._file.read_text()) if self._file.exists() else {}

    def measure(self, name: str, *words: object, until: Path | None = None) -> Cost:
        """The peak memory of a command, and its time: to the end, or `until` a file appears."""
        if name not in self._results:
            print(f"Measuring {name}", file=sys.stderr)
            self._results[name] = self._run(name, [str(word) for word in words], until)
            (partial := self._file.with_suffix(".partial")).write_text(json.dumps(self._results))
            partial.replace(self._file)
        return Cost(*self._results[name])

    def train(self, name: str, size: int, options: str) -> Cost:
        run = self.out / name
        if name not in self._results:
            shutil.rmtree(run, ignore_errors=True)
        words = ("train", self.out / str(size), *options.split(), "--out", run)
        first_step = run / "checkpoint.safetensors" if options == SHORT_RUN else None
        return self.measure(name, *words, until=first_step)

    def _run(self, name: str, words: list[str], until: Path | None) -> Cost:
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
        redirects = [
            (os.POSIX_SPAWN_OPEN, stream, str(self.out / f"{name}.{suffix}"), flags, 0o644)
            for stream, suffix in ((1, "out"), (2, "log"))
        ]
        began, seconds = time.monotonic(), None
        command = [sys.executable, "-m", "afield", *words]
        child = os.posix_spawn(sys.executable, command, os.environ, file_actions=redirects)
        while True:
            waiting = until is not None and seconds is None
            ended, status, usage = os.wait4(child, os.WNOHANG if waiting else 0)
            if ended:
                break
            if until and until.exists():
                seconds = time.monotonic() - began
            time.sleep(0.02)
        if status or waiting:
            sys.exit(f"{name} failed. See {self.out / name}.log")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Cost(seconds or time.monotonic() - began, peak / 1e6)


def print_table(*rows: tuple[str, ...]) -> None:
    header, *body = rows
    for row in (header, ("---", *["---:"] * (len(header) - 1)), *body):
        print(f"| {' | '.join(row)} |")
    print()


def growth(bench: Bench, small: int, large: int) -> None:
    def predict(size: int) -> Cost:
        words = ("predict", bench.out / "model", bench.out / str(size), "--device=cpu")
        return bench.measure(f"predict-{size}", *words)

    sizes = (FEWEST, small, large)
    costs = {
        "`check`": [bench.measure(f"check-{n}", "check", bench.out / str(n)) for n in sizes],
        "`train`, to the end of step 1": [bench.train(f"train-{n}", n, SHORT_RUN) for n in sizes],
        "`predict`": [predict(n) for n in sizes],
    }
    rows = []
    for name, (fixed, before, after) in costs.items():
        own = before.seconds - fixed.seconds
        rows.append(
            (
                name,
                *(f"{cost.seconds:.1f} s" for cost in (fixed, before, after)),
                f"{after.seconds / before.seconds:.1f}×",
                # Under a second, the difference is mostly noise.
                f"{(after.seconds - fixed.seconds) / own:.1f}×" if own >= 1 else "-",
            )
        )
    titles = [f"{size:,} images" for size in sizes]
    print_table(("Time", *titles, "Growth", "Growth less the first column"), *rows)
    print_table(
        ("Peak memory", *titles),
        *(
            (name.partition(",")[0], *(f"{cost.megabytes:,.0f} MB" for cost in own))
            for name, own in costs.items()
        ),
    )


def large_images(bench: Bench) -> None:
    out = bench.out
    usual = bench.measure("usual", "check", out / "usual.png")
    huge = bench.measure("huge", "check", out / "huge.png")
    if "megapixels" not in (out / "huge.out").read_text():
        sys.exit(f"The huge image was not refused for its size. See {out / 'huge.out'}")
    costs = {
        "`check` of an 8 × 8 PNG": usual,
        f"`check` refusing a PNG that claims {CLAIMED_SIDE:,} × {CLAIMED_SIDE:,}": huge,
    }
    rows = [(name, cost, usual) for name, cost in costs.items()]
    photos = {
        name: bench.measure(name, "predict", out / "model", out / f"{name}.txt", "--device=cpu")
        for name in PHOTOS
    }
    for name, (width, height) in PHOTOS.items():
        title = f"`predict` of {PHOTO_ROWS} {name[-3:].upper()}s of {width:,} × {height:,}"
        rows.append((title, photos[name], photos["small.jpg"]))
    print_table(
        ("Large images", "Time", "Peak memory", "More than with small ones"),
        *(
            (
                name,
                f"{cost.seconds:.1f} s",
                f"{cost.megabytes:,.0f} MB",
                "-" if cost is base else f"{round(cost.megabytes - base.megabytes):+,} MB",
            )
            for name, cost, base in rows
        ),
    )


def hardware() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{next(names, platform.machine())}, {os.cpu_count()} cores, {memory:.0f} GiB, "
        f"{platform.system()}, Python {platform.python_version()}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a folder outside the checkout")
    parser.add_argument("--sizes", type=int, nargs=2, default=[10_000, 100_000], metavar="N")
    arguments = parser.parse_args()
    out, (small, large) = arguments.out.resolve(), arguments.sizes
    if out.is_relative_to(Path(__file__).resolve().parents[1]):
        parser.error("--out must lie outside the checkout")
    if not FEWEST < small < large:
        parser.error(f"--sizes must rise, and start above {FEWEST}")
    out.mkdir(parents=True, exist_ok=True)
    prepare(out, [FEWEST, small, large])
    bench = Bench(out)
    bench.train("model", FEWEST, TINY_MODEL)
    growth(bench, small, large)
    large_images(bench)
    print(
        f"JPEGs of {SIDE} × {SIDE} in {DOMAINS} domains and {CLASSES} classes. `train` has "
        f"`{SHORT_RUN}`; `predict` has a model made with `{TINY_MODEL}`. {hardware()}."
    )


if __name__ == "__main__":
    main()
