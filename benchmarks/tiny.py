"""Tiny images: a small network from random weights, against the frozen backbone.

python benchmarks/tiny.py --data DATA --out tiny

DATA holds `field` and `digits`. The field's images are shrunk to 32 pixels.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
from PIL import Image
from scale import print_table

import afield
from afield._settings import PHOTO_BACKBONE

DIRECTIONS = (
    *("blood/barcelona:bccd", "cracks/brick:concrete", "satellite/sentinel:aircraft"),
    *("steel/neu:xsdd", "vehicles/gti:kitti", "gestures/rendered:real"),
)
PLANS = {
    "From random weights": {"backbone": "digits"},
    "Frozen": {"backbone": PHOTO_BACKBONE, "method": "lda", "image_size": 112},
}


def shrunk(folder: Path, out: Path, most: int) -> Path:
    files = sorted(folder.glob("*/*.*"))
    for row in np.random.default_rng(0).permutation(len(files))[: most * (not out.exists())]:
        (to := out / files[row].parent.name).mkdir(parents=True, exist_ok=True)
        image = Image.open(files[row]).convert("RGB")
        image.resize((32, 32), Image.LANCZOS).save(to / f"{row}.png")
    return out


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    options, rows = parser.parse_args(), []
    logging.getLogger("afield").setLevel(logging.ERROR)
    digits = [("digits/mnist:mnist_m_train", count) for count in (300, 2000)]
    for direction, most in [*((f"field/{own}", 2000) for own in DIRECTIONS), *digits]:
        source, _, target = direction.partition(":")
        home, folder = options.data / source, options.out / f"{source.replace('/', '-')}-{most}"
        domains = [shrunk(own, folder / own.name, most) for own in (home, home.with_name(target))]
        row = [direction, f"{len([*domains[0].glob('*/*')]):,}"]
        for name, plan in PLANS.items():
            if not (run := folder / f"{name} {options.seed}").exists():
                plan = plan | {"seed": options.seed, "settings": {"train.report": False}}
                afield.train(domains[0], target=domains[1], out=run, **plan)
            metrics = afield.resume(run).metrics
            own, home_score = (100 * metrics[k]["accuracy"] for k in ("target", "validation"))
            row.append(f"{own:.1f} ({home_score:.0f})")
        print(*row, flush=True)
        rows.append(tuple(row))
    print_table(("Direction", "Source images", *PLANS), *rows)


if __name__ == "__main__":
    main()
