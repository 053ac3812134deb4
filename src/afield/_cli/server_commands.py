"""label and serve."""

import os
from pathlib import Path
from typing import Annotated

from typer import Option

from afield._cli.options import Device, ModelPath, Precision, RunFolder

Port = Annotated[int, Option(metavar="N", min=0, max=65535, help="0 takes any free port.")]


def label(
    run: RunFolder,
    site: Annotated[
        str | None, Option(metavar="NAME", help="The site to label. Default: the newest.")
    ] = None,
    port: Port = 0,
    browser: Annotated[bool, Option(help="Open the page in a browser.")] = True,
    label_studio: Annotated[
        Path | None,
        Option(metavar="FILE.json", help="Write tasks for Label Studio, and open no page."),
    ] = None,
    device: Device = None,
) -> None:
    """Label target images in the browser, and adapt the model to them."""
    from afield._apps.label import command, studio

    if label_studio:
        studio.write_tasks(run, label_studio, device or "auto", site)
        return
    command.label(run, port, device or "auto", browser, site)


def serve(
    model: ModelPath,
    host: Annotated[
        str, Option(metavar="H", help="0.0.0.0 listens to other machines too.")
    ] = "127.0.0.1",
    port: Port = 8000,
    token: Annotated[
        str | None,
        Option(
            metavar="SECRET",
            help="Require 'Authorization: Bearer SECRET'. Default: the variable AFIELD_TOKEN.",
        ),
    ] = None,
    device: Device = None,
    precision: Precision = None,
) -> None:
    """Answer requests for predictions over HTTP."""
    from afield._apps.serve import command

    # Read here, since typer would take an empty variable for no token.
    token = os.environ.get("AFIELD_TOKEN") if token is None else token
    command.serve(model, host, port, token, device, precision)
