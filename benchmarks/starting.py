"""Whole commands from a cold start, against an earlier afield and against a plain script.

python benchmarks/starting.py commands SOURCE TARGET --baseline OLD/src
python benchmarks/starting.py train PHOTOS
python benchmarks/starting.py growth PHOTOS

Each folder holds a folder for each class. OLD is a checkout of the earlier afield.
"""

import argparse
import csv
import itertools
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from races import race, speedup

from afield._settings import PHOTO_BACKBONE


def command_of(cache: Path, source: str | None = None) -> Callable[..., object]:
    variables = (
        os.environ | {"AFIELD_CACHE": str(cache)} | ({"PYTHONPATH": source} if source else {})
    )
    return lambda *words: subprocess.run(
        [sys.executable, "-m", "afield", *words], env=variables, check=True, capture_output=True
    )


def show(title: str, seconds: dict[str, list[float]]) -> None:
    ours, theirs = seconds.values()
    times = ", ".join(f"{name} {median(own):.2f} s" for name, own in seconds.items())
    print(f"{title}: {times}, which is {speedup(ours, theirs)}.", flush=True)


def commands(options: argparse.Namespace, scratch: Path) -> None:
    files, numbers = sorted(options.target.resolve().glob("*/*.*")), itertools.count()
    afields = {
        name: command_of(scratch / f"{name}-cache", source)
        for name, source in (("afield", None), ("baseline", options.baseline))
    }
    runs = {name: [scratch / name] for name in afields}
    for name, run in afields.items():
        run("train", options.folder, "--target", options.target, "--out", runs[name][0])

    def adapt(name: str) -> None:
        """Each round goes on from the last, with ten more labels."""
        labelled = files[len(runs[name]) :: len(files) // 10][:10]
        with (table := scratch / "labels.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("path", "label"), *((f, f.parent.name) for f in labelled)])
        runs[name].append(scratch / str(next(numbers)))
        afields[name]("adapt", runs[name][-2], "--labels", table, "--out", runs[name][-1])

    image = next(options.folder.glob("*/*.*"))
    (new := scratch / f"new{image.suffix}").write_bytes(image.read_bytes() + b"\0")  # in no cache
    predicting = {n: lambda n=n: afields[n]("predict", runs[n][0], new) for n in afields}
    show("predict", race(predicting, options.rounds))
    show("adapt", race({name: lambda n=name: adapt(n) for name in afields}, options.rounds))


def train(options: argparse.Namespace, scratch: Path) -> None:
    def ours() -> None:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        command_of(folder / "cache")("train", options.folder, "--out", folder / "run")

    def theirs() -> None:
        subprocess.run(
            [sys.executable, __file__, "plain", options.folder], check=True, capture_output=True
        )

    show("train", race({"afield": ours, "plain script": theirs}, options.rounds, warm=False))


def growth(options: argparse.Namespace, scratch: Path) -> None:
    """`train` on a tenth of the images and then on all, each from an empty cache. Linux only."""
    files = sorted(options.folder.resolve().glob("**/*/*.*"))
    for step in (10, 1):
        (folder := scratch / str(step)).mkdir()
        with (table := folder / "labels.csv").open("w", newline="") as file:
            rows = [(own, own.parent.name) for own in files[::step]]
            csv.writer(file).writerows([("path", "label"), *rows])
        work = partial(command_of(folder / "cache"), "train", table, "--out", folder / "run")
        (seconds,) = race({"": work}, 1, warm=False)[""]
        peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        print(f"{len(rows):,} images: {seconds:.0f} s and {peak:,.0f} MB at the peak.", flush=True)


def plain(options: argparse.Namespace, scratch: Path) -> None:
    """What a careful user writes: bf16 where the CPU has it, and a cross-validated probe."""
    import torch
    from PIL import Image
    from sklearn.linear_model import LogisticRegressionCV
    from transformers import AutoImageProcessor, AutoModel

    model = AutoModel.from_pretrained(PHOTO_BACKBONE).eval()
    prepare, rows = AutoImageProcessor.from_pretrained(PHOTO_BACKBONE), []
    files, has_bf16 = sorted(options.folder.glob("*/*.*")), torch.cpu._is_avx512_bf16_supported()
    with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, enabled=has_bf16):
        for start in range(0, len(files), 16):
            images = [Image.open(file).convert("RGB") for file in files[start : start + 16]]
            rows.append(model(**prepare(images, return_tensors="pt")).pooler_output.float())
    LogisticRegressionCV(Cs=5).fit(torch.cat(rows).numpy(), [file.parent.name for file in files])


def main() -> None:
    jobs = {job.__name__: job for job in (commands, train, growth, plain)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("folder", type=Path)
    parser.add_argument("target", type=Path, nargs="?")
    parser.add_argument("--baseline", metavar="SRC")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        jobs[options.job](options, Path(scratch))


if __name__ == "__main__":
    main()
