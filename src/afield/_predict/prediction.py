"""A model's prediction for one image."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Prediction:
    """A model's prediction for one image, as `Model.predict` gives it.

    Attributes:
        path: The image's file, or None for an image in memory.
        label: The class, which may be "unknown" in an open-set model. In re-identification it is
            the identity of the nearest gallery image, or its file name if it has none.
        confidence: How sure the model is, from 0 to 1. In re-identification it is the similarity
            of the nearest match.
        error: Why the image could not be read, or None. If set, the label and confidence are None.
        matches: In re-identification, the five nearest gallery images as (path, similarity).
        review: "unsure" or "unfamiliar" if a person should look at the image, and otherwise None.
        probabilities: The probability of each class or tag, by name.
        labels: A multi-label model's tags, which `label` has joined by ";".
        value, low, high: A regression's number, and its 90% interval. It gives no label.

    Example:
        >>> answer = afield.load("runs/lima").predict("photos/oslo")[0]
        >>> answer.error, list(answer.probabilities)
        (None, ['cat', 'dog'])
    """

    path: str | None
    label: str | None
    confidence: float | None
    error: str | None = None
    matches: tuple[tuple[str, float], ...] = ()
    review: str | None = None
    probabilities: dict[str, float] = field(default_factory=dict, hash=False)
    labels: list[str] = field(default_factory=list, hash=False)
    value: float | None = None
    low: float | None = None
    high: float | None = None
