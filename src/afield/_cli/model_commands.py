"""predict, evaluate, compare, report and export."""

import contextlib
import json
import os
import sys
from collections import deque
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import afield
from afield._cli.options import (
    Device,
    Group,
    ImageColumn,
    Json,
    LabelColumn,
    ModelPath,
    Moved,
    Precision,
    Random,
    Rerank,
    Root,
    RunFolder,
    Site,
)


def predict(
    run: ModelPath,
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
    details: Annotated[bool, Option("--details", help="Add each class's probability.")] = False,
    site: Site = None,
    rerank: Rerank = 0,
    root: Root = None,
    image_column: ImageColumn = None,
    device: Device = None,
    precision: Precision = None,
) -> None:
    """Label images, as CSV: path, label, confidence, error, review; or a number and its range."""
    from afield._cli.predictions import check_destination, write_predictions
    from afield._files import replacing
    from afield._pipeline.predict import ranks_of
    from afield._predict.sources import expand

    if out:
        check_destination(out, [*paths, gallery or ""])
    model = afield.load(run, device=device or "auto", precision=precision)._at(site)
    sources = expand(paths, root, image_column)
    with ranks_of(model) as ranks:
        predictions = ranks.in_turn(lambda own: model._stream(own, gallery, root, rerank), sources)
        if not ranks.first:
            deque(predictions, maxlen=0)
            return
        with replacing(out) if out else contextlib.nullcontext(sys.stdout.buffer) as file:
            write_predictions(predictions, len(sources), file, model, details)


def evaluate(
    run: ModelPath,
    path: Annotated[str, Argument(metavar="PATH", help="Labelled images.")],
    as_json: Json = False,
    site: Site = None,
    random: Random = False,
    rerank: Rerank = 0,
    root: Root = None,
    image_column: ImageColumn = None,
    label_column: LabelColumn = None,
    group: Group = None,
    device: Device = None,
    precision: Precision = None,
) -> None:
    """Score a model on labelled images."""
    from afield._pipeline.predict import evaluate_and_record
    from afield._predict.model import Scoring
    from afield._readers.records import Columns
    from afield._tasks.table import task_of

    model = afield.load(run, device=device or "auto", precision=precision)
    columns = Columns(image_column, label_column, group)
    asked = Scoring(root, columns, rerank, random, site, is_recorded=True)
    scores = evaluate_and_record(run, model, os.path.expanduser(path), asked)
    if as_json:
        print(json.dumps(scores, indent=2))
    else:
        task_of(model).print_evaluation(scores)


def compare(
    models: Annotated[
        list[str],
        Argument(metavar="MODEL MODEL...", help="Runs or .onnx files. The first is the baseline."),
    ],
    on: Annotated[
        list[str], Option(metavar="PATH", help="Labelled images. Repeatable, for several sites.")
    ],
    out: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a page of the changed answers.")
    ] = None,
    as_json: Json = False,
    root: Root = None,
    image_column: ImageColumn = None,
    label_column: LabelColumn = None,
    group: Group = None,
    device: Device = None,
) -> None:
    """Score several models on the same labelled images, and tell whether they differ."""
    from afield._console import log
    from afield._report.comparison import print_comparison
    from afield._tasks.table import task_named

    result = afield.compare(
        models,
        on=on,
        out=out,
        root=root,
        image_column=image_column,
        label_column=label_column,
        group=group,
        device=device,
    )
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        task = task_named(result["task"])
        print_comparison(result, task.metrics[task.headline], task.lower_is_better)
    if out:
        log.info(f"The page is {out}")


def report(run: RunFolder, root: Moved = None) -> None:
    """Write RUN/report.html again."""
    from afield._console import printable

    print(printable(str(afield.report(run, root=root))))


def export(
    run: RunFolder,
    out: Annotated[
        Path | None, Option(metavar="FILE.onnx", help="Default: RUN/model.onnx.")
    ] = None,
    site: Site = None,
    details: Annotated[bool, Option("--details", help="Add review as a fourth output.")] = False,
    precision: Annotated[
        str | None, Option(metavar="fp32|int8", help="Default: int8 if it was fitted so.")
    ] = None,
    int8: Annotated[bool, Option("--int8", help="Short for --precision int8.")] = False,
) -> None:
    """Write the model as one ONNX file, which runs without torch."""
    from afield._console import printable

    file = afield.export(run, out=out, site=site, details=details, precision=precision, int8=int8)
    print(printable(str(file)))
