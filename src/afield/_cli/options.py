"""Arguments that several commands share."""

import contextlib
import tomllib
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from afield._errors import UserError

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


def parse_setting(text: str) -> tuple[str, object]:
    name, equals, value = text.partition("=")
    if not equals:
        raise UserError(f"--set takes section.key=value, not '{text}'.")
    if value.lstrip().startswith(("[", '"')):
        with contextlib.suppress(tomllib.TOMLDecodeError):
            return name, tomllib.loads(f"value = {value}")["value"]
    # Text is left for the setting's own type to read, so that a class named 007 keeps its zeros.
    listed = "," in value or value.startswith("[")
    return name, [
        part.strip() for part in value.strip("[]").split(",")
    ] if listed else value.strip()
