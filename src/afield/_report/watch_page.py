"""One page that plots the batches of `watch` in order."""

import math
import os
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from afield._files import write_atomically
from afield._images.decoding import Decoding
from afield._report import batches
from afield._report.charts import colour
from afield._report.pictures import Tile, tiles_of_files
from afield._report.render import render

_MOST_CLASSES, _MOST_PICTURED, _A_ROW = 7, 40, 8
_OTHERS = "#c3cad2"


class Part(NamedTuple):
    name: str
    share: float
    colour: str


def write_watch_page(
    result: batches.Result, out: str | os.PathLike[str], decoding: Decoding
) -> Path:
    """`result` is what `afield.watch` returns."""
    found = result["batches"]
    shares = [result["expected"], *(batch["answered"] for batch in found)]
    totals: Counter[str] = Counter()
    for own in shares:
        totals.update(own)
    colours = {name: colour(n) for n, (name, _) in enumerate(totals.most_common(_MOST_CLASSES))}
    expected, *answered = (_parts(own, colours) for own in shares)
    # Distances run from near nothing to many times the alarm.
    top = math.sqrt(max(1.5, *(batch["distance"] for batch in found), 0)) * 1.08
    pictured = sorted(range(len(found)), key=lambda n: -found[n]["distance"])[:_MOST_PICTURED]
    rows = [
        batch
        | {
            "height": math.sqrt(max(batch["distance"], 0)) / top,
            "trusted": batches.trusted_estimate(batch),
            "accuracy": batches.accuracy(batch),
            "remarks": batches.remarks(batch),
            "parts": answered[number],
            "tiles": _least_familiar(batch, decoding) if number in pictured else [],
        }
        for number, batch in enumerate(found)
    ]
    page = render(
        "watch.html",
        has_classes=result["task"] == "classify",
        headline=batches.headline(result),
        basis=batches.basis(result),
        batches=rows,
        alarm=1 / top,
        expected=expected,
        legend=colours | ({"all others": _OTHERS} if len(totals) > len(colours) else {}),
    )
    write_atomically(Path(out), page)
    return Path(out)


def _parts(shares: dict[str, float], colours: dict[str, str]) -> list[Part]:
    parts = [Part(name, shares.get(name, 0), own) for name, own in colours.items()]
    rest = sum(share for name, share in shares.items() if name not in colours)
    return [part for part in (*parts, Part("all others", rest, _OTHERS)) if part.share]


def _least_familiar(batch: batches.Batch, decoding: Decoding) -> list[Tile]:
    images = batch["least_familiar"][:_A_ROW]
    return tiles_of_files([i["path"] for i in images], [i["label"] for i in images], decoding)
