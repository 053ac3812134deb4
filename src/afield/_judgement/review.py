"""Which answers a person should look at."""

from typing import Annotated

from pydantic import Field

from afield._section import Section

Share = Annotated[float, Field(gt=0, lt=1)]


class ReviewConfig(Section):
    max_error: Share | None = None  # among the answers that are not marked unsure
    recall: dict[str, Share] = {}  # of a class's images, the share to answer as it or mark unsure
