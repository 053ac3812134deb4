"""Whether cross-validation shows that a frozen backbone's features are what holds a model back."""

from collections.abc import Mapping
from typing import Any

from afield._arrays import Array
from afield._evaluation.scores import wilson_interval

_GOOD_ENOUGH = 0.9  # which even the interval's upper end must miss
_ENOUGH_LABELS = 40  # beyond which more of them gain little


def feature_limit(
    hyperparameters: Mapping[str, Array], site: Mapping[str, Any] | None
) -> dict[str, Any] | None:
    """`site` is the newest one's part of the metrics. What its labels show comes first."""
    if "cross_validated" not in hyperparameters:
        return None
    if site and site["labels"] >= _ENOUGH_LABELS and (measured := site["measured"]):
        found, shown_by = measured, "labels"
    else:
        right, images = (float(hyperparameters[k]) for k in ("right", "cross_validated"))
        if not 0 <= right <= images > 0:
            return None
        found, shown_by = {"accuracy": right / images, **wilson_interval(right, images)}, "sources"
    if found["high"] >= _GOOD_ENOUGH:
        return None
    return {"shown_by": shown_by, "accuracy": found["accuracy"]}
