"""adapt and watch."""

import json
import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import afield
from afield._cli.finished import print_run
from afield._cli.options import (
    Device,
    Group,
    ImageColumn,
    Json,
    LabelColumn,
    MaxError,
    Priors,
    Random,
    Recall,
    Root,
    Site,
    parse_shares,
)

Model = Annotated[
    Path, Argument(metavar="MODEL", help="A run, a model's folder, or hf://OWNER/NAME.")
]
_SHIFTED = 3


def adapt(
    model: Model,
    out: Annotated[Path, Option(metavar="RUN", help="The folder to write the new run to.")],
    target: Annotated[
        list[str] | None,
        Option(metavar="PATH", help="A site's images. Default: the run's target. Repeatable."),
    ] = None,
    labels: Annotated[
        list[str] | None,
        Option(metavar="PATH", help="Labelled target images to learn from. Repeatable."),
    ] = None,
    random: Random = False,
    new_classes: Annotated[
        list[str] | None,
        Option(
            "--new-class", metavar="NAME", help="A label that is no typing mistake. Repeatable."
        ),
    ] = None,
    max_error: MaxError = None,
    recall: Recall = None,
    priors: Priors = None,
    root: Root = None,
    image_column: ImageColumn = None,
    label_column: LabelColumn = None,
    group: Group = None,
    device: Device = None,
) -> None:
    """Adapt a model to a target and learn from labels, without its source images."""
    run = afield.adapt(
        model,
        out=out,
        target=target,
        labels=labels,
        random=random,
        new_classes=new_classes or (),
        max_error=max_error,
        recall=parse_shares(recall, "--recall"),
        priors=parse_shares(priors, "--priors"),
        root=root,
        image_column=image_column,
        label_column=label_column,
        group=group,
        device=device,
    )
    if os.environ.get("RANK", "0") == "0":
        print_run(run.path)


def watch(
    model: Model,
    paths: Annotated[
        list[str], Argument(metavar="PATH...", help="Each is one batch: a folder, a list or a CSV.")
    ],
    out: Annotated[
        Path | None, Option(metavar="FILE.html", help="Also write a page that plots the batches.")
    ] = None,
    as_json: Json = False,
    site: Site = None,
    root: Root = None,
    image_column: ImageColumn = None,
    device: Device = None,
) -> None:
    """Tell whether new images are like those that a model knows. Exits with 3 if not."""
    from afield._console import log
    from afield._pipeline.hub import model_folder
    from afield._report.batches import print_watch
    from afield._report.comparison import check_page_name
    from afield._report.watch_page import write_watch_page
    from afield._store.card import load_card

    check_page_name(out)
    result = afield.watch(
        model, paths, site=site, root=root, image_column=image_column, device=device
    )
    if as_json:
        print(json.dumps(result, indent=2))
    else:
        print_watch(result)
    if out:
        decoding = load_card(model_folder(model)).preprocessing
        log.info(f"The page is {write_watch_page(result, out, decoding)}")
    if any(batch["status"] == "shifted" for batch in result["batches"]):
        raise Exit(_SHIFTED)
