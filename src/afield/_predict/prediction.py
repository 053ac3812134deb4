"""A model's answer for one image."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Prediction:
    """`path` is None for an image in memory. An unreadable one has no label, and `error` says why.

    `review` is "unsure" or "unfamiliar" if a person should look at the image, and otherwise None.
    `probabilities` has one for each class.
    In re-identification, `matches` holds the nearest gallery images as (path, similarity).
    """

    path: str | None
    label: str | None
    confidence: float | None
    error: str | None = None
    matches: tuple[tuple[str, float], ...] = ()
    review: str | None = None
    probabilities: dict[str, float] = field(default_factory=dict, hash=False)
