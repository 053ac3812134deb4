"""What a classifier's report says, worked out from the run's files."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from afield._report import charts
from afield._report.feature_map import flatten
from afield._report.pictures import Tile, tiles
from afield._store.card import UNKNOWN, Card
from afield._store.dataset import Dataset, Item
from afield._store.metrics import Scores
from afield._store.outputs import Outputs
from afield._tasks.classification.cases import truths_of
from afield._tasks.classification.report.unscored import beside_table

_A_GROUP, _LEAST_SURE = 8, 24
_MOST_CONFUSED, _MOST_IN_MATRIX, _MOST_GROUPS, _FEWEST_TO_MAP = 10, 40, 6, 8


class Findings:
    def __init__(self, card: Card, dataset: Dataset, outputs: dict[str, Outputs]) -> None:
        self._card, self._dataset, self._labels = card, dataset, card.labels
        self._outputs = {role: own for role, own in outputs.items() if len(own.predicted)}
        self.shown_role: str | None = next(
            (role for role in ("target", "test") if role in self._outputs), None
        )

    def unscored(self, groups: dict[str, Scores]) -> list[str]:
        return beside_table(groups, self._card.classes)

    def confusion(self, role: str) -> dict[str, Any]:
        pairs = Counter((truth, guess) for truth, guess, _ in self._scored(role))
        totals = Counter(truth for truth, _ in pairs.elements())
        labels = self._labels
        mistakes = [(labels[t], labels[g], n) for (t, g), n in pairs.most_common() if t != g]
        matrix = [
            (labels[t], [(pairs[t, g], pairs[t, g] / totals[t]) for g in range(len(labels))])
            for t in (sorted(totals) if len(labels) <= _MOST_IN_MATRIX else ())
        ]
        return {"labels": labels, "matrix": matrix, "mistakes": mistakes[:_MOST_CONFUSED]}

    def calibration(self) -> list[dict[str, Any]]:
        found = []
        for role in self._outputs:
            if rows := self._scored(role):
                bands = charts.reliability([r[2] for r in rows], [r[0] == r[1] for r in rows])
                gap = sum(abs(sure - right) * count for sure, right, count in bands) / len(rows)
                found.append({"role": role, "bands": bands, "gap": gap})
        return found

    def maps(self) -> list[charts.Scatter]:
        rows = [(role, row) for role, own in self._outputs.items() for row in own.rows.tolist()]
        features = [own.features for own in self._outputs.values()]
        if len(rows) < _FEWEST_TO_MAP or not np.ptp(np.concatenate(features), axis=0).any():
            return []
        points = flatten(np.concatenate(features))
        domains = [f"{self._items(role)[row].domain} ({role})" for role, row in rows]
        predicted = [self._labels[self._outputs[role].predicted[row]] for role, row in rows]
        return [
            charts.scatter("By domain", points, domains),
            charts.scatter("By predicted class", points, predicted),
        ]

    def least_sure(self) -> list[Tile]:
        if not (role := self.shown_role or next(iter(self._outputs), None)):
            return []
        outputs = self._outputs[role]
        rows = outputs.confidence.argsort(kind="stable")[:_LEAST_SURE].tolist()
        return self._tiles(
            [self._items(role)[row] for row in rows],
            [f"{self._labels[outputs.predicted[r]]} {outputs.confidence[r]:.0%}" for r in rows],
        )

    def unknown_share(self) -> float | None:
        if not self.shown_role or self._card.unknown.kind == "none":
            return None
        return float((self._outputs[self.shown_role].predicted == len(self._card.classes)).mean())

    def unknown_groups(self) -> list[tuple[float, list[Tile]]]:
        """Clusters among the unknown: each one's share, and its most typical."""
        if not self.shown_role or not self.unknown_share():
            return []
        from sklearn.cluster import KMeans

        outputs, items = self._outputs[self.shown_role], self._items(self.shown_role)
        unknown = outputs.predicted[outputs.rows] == self._labels.index(UNKNOWN)
        rows, features = outputs.rows[unknown], outputs.features[unknown]
        if not len(rows):
            return []
        count = min(_MOST_GROUPS, 1 + len(np.unique(features, axis=0)) // 8)
        distances = KMeans(count, n_init=4, random_state=0).fit_transform(features)
        order, groups = distances.min(1).argsort(), []
        for group, size in Counter(distances.argmin(1).tolist()).most_common():
            typical = rows[order][distances.argmin(1)[order] == group][:_A_GROUP]
            shown = [items[row] for row in typical]
            groups.append((size / len(rows), self._tiles(shown, [""] * len(shown))))
        return groups

    def _items(self, role: str) -> list[Item]:
        items: list[Item] = getattr(self._dataset, role)
        return items

    def _scored(self, role: str) -> list[tuple[int, int, float]]:
        """The true index, the predicted one and the confidence of each labelled image."""
        if not (outputs := self._outputs.get(role)):
            return []
        truths = truths_of(self._card, self._items(role))
        rows = zip(truths, outputs.predicted.tolist(), outputs.confidence.tolist(), strict=True)
        return [(truth, guess, sure) for truth, guess, sure in rows if truth is not None]

    def _tiles(self, items: Sequence[Item], captions: Sequence[str]) -> list[Tile]:
        return tiles(items, captions, self._card.preprocessing)
