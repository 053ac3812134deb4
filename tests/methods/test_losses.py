"""Each method's first steps, against losses.json, so that no change moves them unnoticed.

After a change that is meant to, write the file again: python -m methods.test_losses, from tests/.
"""

import json
import tempfile
from pathlib import Path

import pytest
from methods import runs

import support

FILE = Path(__file__).with_name("losses.json")


def write_images(folder):
    # A file's checksum decides its side of the split, and a PNG's bytes depend on the encoder.
    return support.write_domains(folder, suffix=".bmp")


@pytest.fixture(scope="module")
def domains(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("domains"))


def first_steps(spec, domains, out):
    # Adam would blow a gradient that is only rounding up to a whole step.
    settings = {"optimizer.name": "sgd", "data.near_copies": False}
    with runs.without_pictures():
        run, _ = runs.train(spec, domains, out, steps=3, lr=0.01, settings=settings)
    return [json.loads(line) for line in (run.path / "log.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("spec", runs.SPECS)
def test_three_steps_give_the_recorded_losses(spec, domains, tmp_path):
    expected = json.loads(FILE.read_text())[spec]
    for found, then in zip(first_steps(spec, domains, tmp_path / "run"), expected, strict=True):
        assert found == pytest.approx(then, rel=2e-3, abs=1e-5)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        root = write_images(Path(scratch, "images"))
        lines = [
            f'"{spec}": {json.dumps(first_steps(spec, root, Path(scratch, spec)))}'
            for spec in runs.SPECS
        ]
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
