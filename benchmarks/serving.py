"""`serve` under load, and the labelling page's wait. Runs on Linux.

python benchmarks/serving.py RUN IMAGES

RUN has a target.
"""

import argparse
import contextlib
import itertools
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import httpx

import afield
from afield._predict.sources import expand

AFIELD, CLIENTS = (sys.executable, "-m", "afield"), 32


@contextlib.contextmanager
def server(*words: object) -> Iterator[tuple[int, str]]:
    command = [*AFIELD, *map(str, words), "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.pid, process.stdout.readline().strip()
        finally:
            process.terminate()


def load(exported: Path, files: list[str], seconds: float) -> None:
    def offline() -> float:
        start = time.perf_counter()
        return len(model.predict(files[:96])) / (time.perf_counter() - start)

    def client(first: int) -> list[int]:
        with httpx.Client(timeout=120, trust_env=False, verify=False) as own:
            bodies = (Path(files[n % len(files)]).read_bytes() for n in itertools.count(first))
            sent = itertools.takewhile(lambda _: time.perf_counter() < start + seconds, bodies)
            return [own.post(f"{address}/predict", files={"file": b}).status_code for b in sent]

    model = afield.load(exported)
    before, memory = offline(), []
    with server("serve", exported) as (pid, address), ThreadPoolExecutor(CLIENTS) as pool:
        start, answers = time.perf_counter(), pool.map(client, range(CLIENTS))
        for _ in range(4):
            time.sleep(seconds / 4)
            status = Path(f"/proc/{pid}/status").read_text()
            memory.append(int(re.search(r"VmRSS:\s*(\d+)", status)[1]) >> 10)
        codes = [code for own in answers for code in own]
        rate = len(codes) / (time.perf_counter() - start)
    print(f"serve: {rate:.1f} a second; predict {before:.1f} before it and {offline():.1f} after.")
    print(f"{len(codes) - codes.count(200)} of {len(codes)} lost. Memory in MB: {memory}.")


def page(run: Path) -> None:
    with server("label", run, "--no-browser") as (_, address):
        base, _, token = address.partition("/?token=")
        with httpx.Client(
            base_url=base, params={"token": token, "tab": "a"}, trust_env=False
        ) as own:
            view, waits = own.get("/queues/target").json(), []
            for _ in range(40):
                label = view["offer"]["suggestion"] or view["classes"][0]["name"]
                start, answer = (
                    time.perf_counter(),
                    {"image": view["offer"]["image"], "label": label},
                )
                view = own.post("/queues/target/answer", json=answer).json()
                own.get(f"/images/{view['offer']['image']}").raise_for_status()
                waits.append(time.perf_counter() - start)
                time.sleep(0.1)
    print(f"From a label to the next image: {median(waits):.3f} s, and {max(waits):.3f} s at most.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("--seconds", type=float, default=60)
    options = parser.parse_args()
    files = list(map(str, expand(options.images, None)))
    with tempfile.TemporaryDirectory() as scratch:
        exported = afield.export(options.run, out=Path(scratch, "model.onnx"))
        load(exported, files, options.seconds)
        page(shutil.copytree(options.run, Path(scratch, "run")))


if __name__ == "__main__":
    main()
