"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

RunFolder = Annotated[Path, Argument(metavar="RUN", help="The folder that train wrote.")]
Root = Annotated[
    str | None,
    Option(
        metavar="FOLDER", help="Where the paths in a list or CSV start. Default: the file's folder."
    ),
]
Layout = Annotated[
    str | None,
    Option(metavar="classes|domains", help="What the top folders are, where both readings fit."),
]
Device = Annotated[str | None, Option(metavar="NAME", help="auto, cpu, cuda, cuda:N or mps.")]
Precision = Annotated[
    str | None, Option(metavar="auto|fp32|bf16", help="auto is bf16 where the hardware has it.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
