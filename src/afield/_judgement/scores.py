"""Scores of a classifier, for closed and open sets."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean, harmonic_mean
from typing import Any

from pydantic import Field

from afield._data.records import class_key
from afield._errors import UserError
from afield._model.card import UNKNOWN, Card
from afield._section import Section

Scores = dict[str, Any]


class OpenSetConfig(Section):
    enabled: bool = False
    reject: float = Field(0.05, gt=0, lt=1)  # the share of source validation below the threshold


def check_reserved_name(classes: Sequence[str]) -> None:
    for name in classes:
        if class_key(name) == UNKNOWN:
            raise UserError(
                f"A source class is named '{name}', and an open-set model keeps that word for"
                " images of no known class. Rename the class, or leave it out with --classes."
            )


def score(
    card: Card, truths: Sequence[str | None], predicted: Sequence[int], domains: Sequence[str]
) -> Scores:
    """Overall and by domain. Rows with no label are not scored."""
    rows = [row for row in zip(truths, predicted, domains, strict=True) if row[0] is not None]
    names = list(dict.fromkeys(domain for _, _, domain in rows))
    overall = _score(card, Counter((str(truth), guess) for truth, guess, _ in rows))
    by_domain = {
        name: _score(card, Counter((str(t), g) for t, g, d in rows if d == name)) for name in names
    }
    return {**overall, "domains": by_domain}


def wilson_interval(hits: float, total: int) -> dict[str, float]:
    """Holds the true share 95 times in 100, if the rows are a random sample."""
    z = 1.96
    centre = (hits + z * z / 2) / (total + z * z)
    half = z * math.sqrt(hits * (total - hits) / max(total, 1) + z * z / 4) / (total + z * z)
    return {"low": max(centre - half, 0.0), "high": min(centre + half, 1.0)}


def _score(card: Card, pairs: Counter[tuple[str, int]]) -> Scores:
    open_set = card.unknown.kind != "none"
    index_of = {class_key(name): index for index, name in enumerate(card.classes)}
    totals: Counter[int] = Counter()
    hits: Counter[int] = Counter()
    unseen: Counter[str] = Counter()
    for (truth, guess), count in pairs.items():
        index = index_of.get(class_key(truth), len(card.classes))
        if index == len(card.classes):
            unseen[truth] += count
            if not open_set:
                continue
        totals[index] += count
        hits[index] += count * (guess == index)

    labels = card.labels
    recall = {labels[index]: hits[index] / totals[index] for index in sorted(totals)}
    scores: Scores = {
        "images": totals.total(),
        "accuracy": hits.total() / totals.total() if totals else None,
        "balanced_accuracy": fmean(recall.values()) if recall else None,
        "interval": wilson_interval(hits.total(), totals.total()),
    }
    if open_set:
        known = [value for name, value in recall.items() if name != UNKNOWN]
        os_star, unk = fmean(known) if known else None, recall.get(UNKNOWN)
        hos = None if os_star is None or unk is None else float(harmonic_mean([os_star, unk]))
        scores |= {"hos": hos, "os": scores["balanced_accuracy"], "os_star": os_star, "unk": unk}
    return {**scores, "recall": recall, "unseen_classes": dict(sorted(unseen.items()))}
