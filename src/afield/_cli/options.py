"""Arguments that several commands share."""

import contextlib
import re
import tomllib
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from afield._errors import UserError

RunFolder = Annotated[Path, Argument(metavar="RUN", help="The folder that train wrote.")]
ModelPath = Annotated[
    Path,
    Argument(metavar="MODEL", help="A run, a model's folder, an .onnx file, or hf://OWNER/NAME."),
]
Rerank = Annotated[
    int,
    Option(
        metavar="N",
        show_default=False,
        help="For re-identification: rank by N shared neighbours. Try the images an identity has.",
    ),
]
Root = Annotated[
    str | None,
    Option(
        metavar="FOLDER", help="Where the paths in a list or CSV start. Default: the file's folder."
    ),
]
Moved = Annotated[
    str | None,
    Option("--root", metavar="FOLDER", help="Where the run's images are, if they moved."),
]
Layout = Annotated[
    str | None,
    Option(
        metavar="classes|domains|names",
        help="What the top folders are, or that the file names hold the labels.",
    ),
]
ImageColumn = Annotated[
    str | None, Option(metavar="NAME", help="The column of a table that names the images.")
]
LabelColumn = Annotated[
    str | None, Option(metavar="NAME", help="The column of a table that holds the labels.")
]
Group = Annotated[
    str | None,
    Option(
        metavar="COLUMN",
        help="Rows with one value here stay together. Default: a patient, lesion or video id."
        " 'folder' is a subfolder, and 'none' turns it off.",
    ),
]
Task = Annotated[
    str | None,
    Option(
        metavar="classify|multilabel|regression|reid",
        help="One class an image, several tags, a number, or identities to match.",
    ),
]
Device = Annotated[str | None, Option(metavar="NAME", help="auto, cpu, cuda, cuda:N or mps.")]
Precision = Annotated[
    str | None,
    Option(metavar="auto|fp32|bf16|int8", help="auto is the fastest that the backbone has here."),
]
Site = Annotated[
    str | None,
    Option(metavar="NAME", help="Use this site's head. Default: the one that suits each image."),
]
Random = Annotated[
    bool, Option("--random", help="The labelled images were drawn at random from the target.")
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
MaxError = Annotated[
    float | None,
    Option(metavar="SHARE", help="Mark answers unsure until the rest err this often, as in 0.05."),
]
Recall = Annotated[
    list[str] | None,
    Option(metavar="CLASS=SHARE", help="Answer or mark unsure this much of a class. Repeatable."),
]
Priors = Annotated[
    list[str] | None,
    Option(metavar="CLASS=SHARE", help="Roughly how common a class is in the target. Repeatable."),
]
_SHARE = re.compile(r"(?P<name>.+?) *= *(?P<number>\d*[.,]?\d+(e-\d+)?) *(?P<percent>%?)")


def parse_shares(texts: list[str] | None, option: str) -> dict[str, float] | None:
    found: dict[str, float] = {}
    for text in texts or ():
        if not (parts := _SHARE.fullmatch(text)) or re.search(r"=[\d.]+%?[,; ]", parts["name"]):
            raise UserError(
                f"{option} takes one class and its share, as in crack=0.9 or crack=90%, and not"
                f" '{text}'. Repeat it for another class."
            )
        if parts["name"] in found:
            raise UserError(f"{option} names '{parts['name']}' twice. Keep one.")
        number = float(parts["number"].replace(",", "."))
        found[parts["name"]] = number / 100 if parts["percent"] else number
    return found or None


def parse_descriptions(texts: list[str] | None) -> dict[str, str] | None:
    if any("=" not in text for text in texts or ()):
        raise UserError("--describe takes a class and its words, such as 'rust=orange spots'.")
    return {t.partition("=")[0].strip(): t.partition("=")[2] for t in texts or ()} or None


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
