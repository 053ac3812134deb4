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
    """`site` is the newest one's part of the metrics. What its labels settle comes first."""
    if "shrinkage" not in hyperparameters:  # and so it is no discriminant
        return None
    if site and site["labels"] >= _ENOUGH_LABELS and (measured := site["measured"]):
        if measured["high"] < _GOOD_ENOUGH:
            return {"shown_by": "labels", "accuracy": measured["accuracy"]}
        if measured["accuracy"] >= _GOOD_ENOUGH:
            return None
    right, images = (float(hyperparameters.get(k, 0)) for k in ("right", "cross_validated"))
    if 0 <= right <= images > 0 and wilson_interval(right, images)["high"] < _GOOD_ENOUGH:
        return {"shown_by": "sources", "accuracy": right / images}
    return None
