"""Re-identification on stand-ins for people.

python benchmarks/reid.py --data ROOT --out DIR

ROOT holds office31/ and field/cartons/. Finished runs in DIR are kept, so it can be started again.
"""

import argparse
import csv
from pathlib import Path
from statistics import fmean, stdev

from identities import TRAINING_CAMERAS, write_market
from scale import print_table

import afield

RERANK = 8
ROWS = {
    "defaults": {},
    "mixstyle": {"train.method": "mixstyle"},
    "by cosine": {"train.cosine_scale": 16, "train.label_smoothing": 0, "train.triplet_weight": 0},
    "a classifier's settings": {
        "train.method": "mixstyle",
        "model.backbone": "resnet18.a1_in1k",
        "model.neck": [512],
        "model.standardize": False,
        "augment.shift": 0,
        "train.batch_size": 32,
        "train.images_per_class": 0,
        "train.triplet_weight": 0,
        "optimizer.lr": 3e-4,
        "optimizer.warmup": 0.05,
    },
}


def write_objects(folder: Path, out: Path) -> None:
    """Every other class is an identity to train on, and each domain is a camera."""
    images = sorted(folder.absolute().glob("*/*/*.jpg"))
    classes = sorted({image.parent.name for image in images})
    out.mkdir(parents=True)
    for name, own in (("train", classes[::2]), ("test", classes[1::2])):
        with (out / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
            rows = [(i, i.parent.name, i.parts[-3]) for i in images if i.parent.name in own]
            csv.writer(file).writerows([("path", "label", "camera"), *rows])


def stand_ins(data: Path, out: Path) -> dict[str, tuple[Path, Path]]:
    """The source and the test set of each."""
    new, same, office, cartons = (out / n for n in ("new", "same", "office", "cartons"))
    if not cartons.exists():
        write_market(new)
        write_market(same, test=150, test_cameras=TRAINING_CAMERAS, shots=4)
        write_objects(data / "office31", office)
        write_objects(data / "field/cartons", cartons)
    return {
        "figures, new cameras": (new, new),
        "figures, same cameras": (same, same),
        "Office-31": (office / "train.csv", office / "test.csv"),
        "cartons": (cartons / "train.csv", cartons / "test.csv"),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--seeds", default="10")
    parser.add_argument("--rows", nargs="+", default=list(ROWS), choices=ROWS)
    options = parser.parse_args()
    sets = stand_ins(options.data, options.out / "data")

    def scores(row: str, name: str, seed: int) -> list[float]:
        (source, test), out = sets[name], options.out / f"{row} on {name}, seed {seed}"
        if not (out / "config.toml").exists():
            size, steps = ("64x32", 150) if name.startswith("figures") else (48, 100)
            sizes = {"image_size": size, "steps": steps, "seed": seed}
            settings = {"train.method": "erm", "train.report": False, **ROWS[row]}
            afield.train(source, test=test, out=out, task="reid", settings=settings, **sizes)
        model = afield.load(afield.resume(out))
        return [100 * model.evaluate(test, rerank=count)["map"] for count in (0, RERANK)]

    def entry(row: str, name: str) -> str:
        found = [scores(row, name, int(seed)) for seed in options.seeds.split(",")]
        plain, reranked = zip(*found, strict=True)
        spread = f" ± {stdev(plain):.1f}" if len(plain) > 1 else ""
        return f"{fmean(plain):.1f}{spread} ({fmean(reranked):.1f})"

    rows = [(row, *(entry(row, name) for name in sets)) for row in options.rows]
    print_table(("mAP (re-ranked)", *sets), *rows)


if __name__ == "__main__":
    main()
