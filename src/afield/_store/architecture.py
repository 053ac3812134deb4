"""Everything that it takes to build a network again, with no download."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from afield._images.decoding import Decoding
from afield._section import Section

Width = Annotated[int, Field(ge=1, le=1 << 17)]
Side = Annotated[int, Field(ge=8, le=4096)]
Spread = Annotated[float, Field(gt=0)]
MOST_PARTS = 4


class Preprocessing(Decoding):
    size: tuple[Side, Side]
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)
    deviation: tuple[Spread, Spread, Spread] = (0.229, 0.224, 0.225)
    bgr: bool = False  # the order of channels that the backbone, its mean and its deviation have


class BackboneSpec(Section):
    library: Literal["afield", "timm", "transformers", "combined"]
    name: str
    config: dict[str, Any] = {}
    pooling: Literal["own", "mean"] = "own"  # of tokens, where none of them stands for the image
    parts: list[tuple["BackboneSpec", Preprocessing]] = Field([], max_length=MOST_PARTS)

    @classmethod
    def joining(cls, parts: list[tuple["BackboneSpec", Preprocessing]]) -> Self:
        return cls(library="combined", name="+".join(own.name for own, _ in parts), parts=parts)

    @model_validator(mode="after")
    def _one_level(self) -> Self:
        if (self.library == "combined") != bool(self.parts) or any(p.parts for p, _ in self.parts):
            raise ValueError("only a combined backbone has parts, and those have none")
        return self


class Architecture(Section):
    backbone: BackboneSpec
    width: Width
    last_stride: int = Field(2, ge=1, le=2)
    normalize: bool = False
    neck: list[Width] = Field(max_length=16)
    standardize: bool = False
    head: list[Width] = Field(max_length=16)
    outputs: int = Field(ge=1, le=1 << 20)
    unknown_parts: int = Field(1, ge=1, le=1024)

    @property
    def last_layer(self) -> int:
        """Its index in the head, where a ReLU follows each hidden layer."""
        return 2 * len(self.head)
