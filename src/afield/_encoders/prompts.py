"""From a run's class names to directions among its features, through a backbone's text half."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from pydantic import Field, field_validator

from afield._arrays import Array
from afield._encoders.base import Encoder
from afield._encoders.pool import EncoderPool
from afield._errors import UserError
from afield._names import by_class, class_key, finder_among
from afield._section import Section
from afield._settings import ModelConfig

# An image of a class matches its name better than any of these, and another image mostly does not.
NEGATIVE_PROMPTS = (
    *("something", "an object", "an animal", "a person", "a plant", "a vehicle", "a building"),
    *("food", "furniture", "clothing", "a tool", "a machine", "a device", "a container", "a toy"),
    *("an instrument", "a landscape", "a room", "a document", "a pattern", "equipment"),
    *("a product", "a material", "nothing"),
)


class NamesConfig(Section):
    enabled: bool = True
    template: str = Field("a photo of {}.", max_length=1000)
    describe: dict[str, str] = {}  # a class's whole text, in place of the template

    @field_validator("template")
    @classmethod
    def _has_a_place(cls, template: str) -> str:
        if "{}" not in template:
            raise ValueError("it needs {} where the class's name goes")
        return template

    def check(self, classes: Collection[str]) -> None:
        for name, text in by_class(self.describe, classes, "--describe").items():
            if not text.strip():
                raise UserError(f"--describe gives no words for '{name}'. Write {name}=TEXT.")

    def texts(self, classes: Collection[str]) -> list[str]:
        class_of = finder_among(classes)
        own = {class_of(name): text.strip() for name, text in self.describe.items()}
        return [own.get(name) or self.filled(name.replace("_", " ")) for name in classes]

    def filled(self, words: str) -> str:
        return self.template.replace("{}", " ".join(words.split()))


class Prompts(NamedTuple):
    """Rows as wide as the encoder's features."""

    classes: Array
    negatives: Array | None


def why_no_names(config: NamesConfig, model: ModelConfig, encoder: Encoder) -> str | None:
    """Texts match only the features that the published model gives."""
    if not config.enabled:
        return "names.enabled is false"
    if model.has_layers_to_learn:
        return "they need a frozen backbone with no neck and no hidden layer"
    if model.weights or not model.pretrained:
        return "they need the backbone's published weights"
    if not any(part.reads_text() for part in encoder.parts):
        return f"{model.backbone} is not an image-text model, such as SigLIP or CLIP"
    return None


def read_prompts(
    config: NamesConfig, classes: list[str], encoder: Encoder, pool: EncoderPool, negatives: bool
) -> Prompts:
    index, part = next((n, part) for n, part in enumerate(encoder.parts) if part.reads_text())
    before = sum(own.width for own in encoder.parts[:index])
    # A class may itself be called "animal".
    taken = {class_key(name) for name in classes}
    others = [w for w in NEGATIVE_PROMPTS if negatives and w.rpartition(" ")[2] not in taken]
    rows = pool.text_directions(part, [*config.texts(classes), *map(config.filled, others)])
    rows = np.pad(rows, ((0, 0), (before, encoder.width - before - part.width)))
    return Prompts(rows[: len(classes)], rows[len(classes) :] if negatives else None)
