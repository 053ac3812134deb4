"""The accuracy tables of the docs: python benchmarks/accuracy.py SUITE --data ROOT --out DIR

Each cell is an `afield train` command on one thread, so its result does not depend on how many
run at once. Finished cells are skipped and broken ones resume.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple


class Cell(NamedTuple):
    row: str
    column: str
    seed: int
    arguments: str  # {data} stands for the root

    def folder(self, out: Path) -> Path:
        return out / f"{self.row}_{self.column}_{self.seed}".replace(" ", "-")


def pacs() -> Iterator[Cell]:
    tasks = [
        ("sketch", 0),
        ("sketch", 1),
        ("sketch", 2),
        ("cartoon", 0),
        ("art_painting", 0),
        ("photo", 0),
    ]
    for domain, seed in tasks:
        for method in ("neophile", "mixstyle", "erm"):
            arguments = (
                f"{{data}}/pacs --test {{data}}/pacs/{domain} --recipe pacs-short --method {method}"
            )
            yield Cell(method, domain, seed, arguments)


SUITES: dict[str, tuple[Callable[[], Iterator[Cell]], str]] = {
    "pacs": (pacs, "accuracy"),
}


def run_cell(cell: Cell, data: Path, out: Path) -> None:
    folder = cell.folder(out)
    if (folder / "metrics.json").exists():
        return
    words = [word.replace("{data}", str(data)) for word in cell.arguments.split()]
    fresh = ["train", *words, "--seed", str(cell.seed), "--out", str(folder)]
    command = ["resume", str(folder)] if folder.exists() else fresh
    with (out / f"{folder.name}.log").open("a") as log:
        environment = {**os.environ, "OMP_NUM_THREADS": "1"}
        done = subprocess.run(
            [sys.executable, "-m", "afield", *command], stdout=log, stderr=log, env=environment
        )
    print(
        folder.name,
        "failed; see its log" if done.returncode else "done",
        file=sys.stderr,
        flush=True,
    )


def table(cells: list[Cell], out: Path, metric: str) -> str:
    """Percentages: the mean over seeds, with the sample deviation where there are several."""
    found: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for cell in cells:
        if (file := cell.folder(out) / "metrics.json").exists():
            found[cell.row][cell.column].append(100 * json.loads(file.read_text())[metric])
    columns = list(dict.fromkeys(cell.column for cell in cells))
    lines = [["", *columns, "mean"], ["---"] * (len(columns) + 2)]
    for row, scores in found.items():
        means = [statistics.fmean(scores[column]) for column in columns if scores[column]]
        overall = f"{statistics.fmean(means):.1f}" if len(means) == len(columns) else ""
        lines.append([row, *(summary(scores[column]) for column in columns), overall])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def summary(scores: list[float]) -> str:
    spread = f" ± {statistics.stdev(scores):.1f}" if len(scores) > 1 else ""
    return f"{statistics.fmean(scores):.1f}{spread}" if scores else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument(
        "--data", type=Path, required=True, help="holds pacs/, office31/ and digits/"
    )
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="0 only prints the table")
    options = parser.parse_args()
    suite, metric = SUITES[options.suite]
    cells, out = list(suite()), options.out / options.suite
    out.mkdir(parents=True, exist_ok=True)
    if options.jobs:
        with ThreadPoolExecutor(options.jobs) as pool:
            list(pool.map(lambda cell: run_cell(cell, options.data, out), cells))
    print(table(cells, out, metric))


if __name__ == "__main__":
    main()
