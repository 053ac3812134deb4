"""The base of every group of settings."""

from typing import get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationInfo, field_validator


class Section(BaseModel):
    """One table of a recipe. A key that it does not define is an error."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _one_as_list(cls, value: object, info: ValidationInfo) -> object:
        """Where a list is expected, `sites = 1` means `sites = [1]`."""
        annotation = cls.model_fields[str(info.field_name)].annotation
        wants_list = list in map(get_origin, (annotation, *get_args(annotation)))
        return [value] if wants_list and isinstance(value, str | int) else value
