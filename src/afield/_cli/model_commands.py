"""predict, evaluate, report and export."""

import contextlib
import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import afield
from afield._cli.options import Device, Json, Precision, Root, RunFolder


def predict(
    run: RunFolder,
    paths: Annotated[
        list[str], Argument(metavar="PATH...", help="Images, folders, lists or CSVs.")
    ],
    out: Annotated[
        Path | None, Option(metavar="FILE.csv", help="Default: standard output.")
    ] = None,
    gallery: Annotated[
        str | None,
        Option(metavar="PATH", help="For re-identification: the images to match against."),
    ] = None,
    root: Root = None,
    device: Device = None,
    precision: Precision = None,
) -> None:
    """Label images, as CSV: path, label, confidence, error."""
    from afield._cli.predictions import check_destination, write_predictions
    from afield._files import replacing
    from afield._predict.matcher import MATCHES

    if out:
        check_destination(out, [*paths, gallery or ""])
    model = afield.load(run, device=device or "auto", precision=precision)
    sources = model._expand(paths, root)
    predictions = model._stream(sources, gallery, root)
    with replacing(out) if out else contextlib.nullcontext(sys.stdout.buffer) as file:
        write_predictions(predictions, len(sources), file, MATCHES if gallery else 0)


def evaluate(
    run: RunFolder,
    path: Annotated[str, Argument(metavar="PATH", help="Labelled images.")],
    as_json: Json = False,
    root: Root = None,
    device: Device = None,
    precision: Precision = None,
) -> None:
    """Score a model on labelled images."""
    from afield._cli.scores import print_evaluation

    scores = afield.load(run, device=device or "auto", precision=precision).evaluate(
        path, root=root
    )
    if as_json:
        print(json.dumps(scores, indent=2))
        return
    print_evaluation(scores)


def report(run: RunFolder) -> None:
    """Write RUN/report.html again."""
    from afield._console import printable

    print(printable(str(afield.report(run))))


def export(
    run: RunFolder,
    out: Annotated[
        Path | None, Option(metavar="FILE.onnx", help="Default: RUN/model.onnx.")
    ] = None,
) -> None:
    """Write the model as one ONNX file, which runs without torch."""
    from afield._console import printable

    print(printable(str(afield.export(run, out=out))))
