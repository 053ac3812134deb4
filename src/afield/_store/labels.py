"""`label-store.json`: every target label that a run knows, and how its image was drawn."""

from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from pydantic import Field

from afield._files import damaged
from afield._store import formats

# By afield's random draw; at random, as the user stated to `adapt`, or only to `evaluate`;
# to teach; among many of one predicted class, which a person confirmed at a glance; or otherwise.
Drawn = Literal["random", "stated", "tested", "chosen", "confirmed", "given"]
BY_THE_USER: tuple[Drawn, ...] = ("stated", "tested")


class Label(NamedTuple):
    digest: str
    path: str  # where the image last was
    label: str | None  # None for a skip
    site: str
    drawn: Drawn
    group: str | None = None
    teaches: bool = True  # one that was given to `evaluate` only scores
    # The label and the confidence that the run's model gives, from a head that had not learnt it.
    prediction: tuple[str, Annotated[float, Field(ge=0, le=1)]] | None = None


class Draw(NamedTuple):
    """A site's images in the order that they are asked for, as far as that is settled."""

    digests: list[str] = []
    weights: list[Annotated[float, Field(gt=0, le=1)]] = []  # under 1 in an oversampled stratum
    first_pass: int = 0  # the images after so many are those that it passed over


class StoredLabels(NamedTuple):
    labels: list[Label] = []  # the oldest first
    draws: dict[str, Draw] = {}  # by site
    withdrawn: list[str] = []  # images whose labels a person took back
    learnt: list[str] = []  # images whose labels the model learnt in a run that is not at hand
    classes: list[str] = []  # new ones, which a person has confirmed to be no typing mistakes
    to_teach: list[str] = []  # the images that the run's list of that name has
    priors: dict[str, dict[str, Annotated[float, Field(ge=0, le=1)]]] = {}  # by site, as given
    # For each of the run's tables, the digest and label of each filled row, when it was last read.
    tables: dict[str, dict[str, tuple[str, str]]] = {}


def read_labels_file(path: Path) -> StoredLabels:
    content = formats.LABELS.read_json(path)
    del content["format"]
    stored = formats.validated(StoredLabels, content, path)
    if any(len(own.digests) != len(own.weights) for own in stored.draws.values()):
        raise damaged(path, "a draw lacks some of its weights")
    return stored


def write_labels_file(path: Path, stored: StoredLabels) -> None:
    labels, draws = stored.labels, stored.draws
    named = {
        "labels": [own._asdict() for own in labels],
        "draws": {site: own._asdict() for site, own in draws.items()},
    }
    formats.LABELS.write_json(path, stored._asdict() | named)
