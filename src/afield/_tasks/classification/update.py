"""What some labels make of one site's head, and what it predicts for images that it did not see."""

from collections.abc import Collection, Mapping
from functools import cached_property, partial

import numpy as np

from afield._arrays import Array
from afield._labels.active_learner import ActiveLearner, Labels
from afield._linear import Linear
from afield._store.dataset import Item
from afield._store.model import FittedModel
from afield._tasks.classification.head_changes import corrected, with_output_for_unknown

_FOLDS, _FIRST_LABELS = 10, 10
_RARE, _RARE_OF_EVEN = 0.1, 0.25  # a rare class's share is under both, the second of 1 / classes


def rarest(shares: Array) -> int | None:
    """The class that a plain sample would hardly meet, if there is one."""
    index = int(shares.argmin())
    return index if shares[index] < min(_RARE, _RARE_OF_EVEN / len(shares)) else None


class Update:
    """`items` are those of the learner's `rows`. `labels` and `groups` are by their checksums."""

    def __init__(
        self,
        model: FittedModel,
        learner: ActiveLearner,
        items: list[Item],
        rows: Array,
        labels: Mapping[str, str],
        groups: Mapping[str, str] | None = None,
    ) -> None:
        self._learner, self.items, self.rows, self._groups = learner, items, rows, groups or {}
        self.start, self._before, card = model, with_output_for_unknown(model), model.card
        self._probabilities = card.label_probabilities(model.logits(rows))
        self._logits = self._before.logits(rows) / card.temperature
        index_of = {name: index for index, name in enumerate(card.labels)}
        pairs = [(n, index_of[labels[i.digest]]) for n, i in enumerate(items) if i.digest in labels]
        self.labels = Labels(*np.array(pairs, int).reshape(-1, 2).T)

    def only(self, digests: Collection[str]) -> "Update":
        """With just those of its labels."""
        names = self.start.card.labels
        labels = {self.items[row].digest: names[own] for row, own in zip(*self.labels, strict=True)}
        kept = {digest: label for digest, label in labels.items() if digest in digests}
        return Update(self.start, self._learner, self.items, self.rows, kept, self._groups)

    def after(self, unseen: Array | None = None) -> FittedModel:
        labels = self.labels if unseen is None else self.labels.only(~unseen[self.labels.rows])
        if not len(self.labels.rows):
            return self.start
        correction = self._learner.correction(self._logits, self._probabilities, labels, unseen)
        # Labels that are no longer at hand live on in the head, and count as much as these.
        earlier = len(self.start.site.labelled_earlier) if self.start.site else 0
        share = len(self.labels.rows) / max(len(self.labels.rows) + earlier, 1)
        return corrected(self._before, Linear(share * correction.weight, share * correction.bias))

    @cached_property
    def out_of_fold(self) -> Array:
        """Each row's logits, from a head that saw neither it nor the rest of its group.

        The unlabelled rows are held out too, as a head is surer of those that it was fitted to.
        """
        if not len(self.labels.rows):
            return self.start.logits(self.rows)
        keys = [self._groups.get(item.digest, item.digest) for item in self.items]
        in_turn = dict.fromkeys([*(keys[row] for row in self.labels.rows), *keys])
        fold_of = {key: n % _FOLDS for n, key in enumerate(in_turn)}
        folds, logits = np.array([fold_of[key] for key in keys]), self._logits.copy()
        for held in (folds == fold for fold in set(fold_of.values()) if len(in_turn) > 1):
            logits[held] = self.after(held).logits(self.rows[held])
        return logits

    def labelled_rows(self) -> tuple[Array, Array]:
        """Of known classes, with the index of each."""
        rows, classes = self.labels.only(self.labels.classes < len(self.start.card.classes))
        return self.rows[rows], classes

    def rare_class(self) -> int | None:
        """By what the labels and the head together make of the site."""
        classes = len(self.start.card.classes)
        best = self._learner.beliefs(self._probabilities, self.labels).argmax(1)
        return rarest(np.bincount(best, minlength=classes)[:classes] / len(best))

    def worth_labelling(self, count: int, sought: int | None = None) -> list[Item]:
        """With a class that is `sought`, every other image is the likeliest to be of it."""
        rows = self._learner.worth_labelling(self._probabilities, self.labels, count)
        if sought is not None:
            likely = self._learner.likeliest(self._probabilities, self.labels, sought, count)
            rows = [*dict.fromkeys(row for pair in zip(likely, rows, strict=True) for row in pair)]
        rows = [*dict.fromkeys([*self._one_of_each(), *rows])]
        return [self.items[row] for row in rows[:count]]

    def _one_of_each(self) -> list[int]:
        """The likeliest row of each class that the first labels lack, from the rarest.

        The most telling rows of a skewed target are often all of its large class, and labels of one
        class teach a head to give no other.
        """
        if len(self.labels.rows) >= _FIRST_LABELS:
            return []
        order = np.argsort(self._probabilities.mean(0), kind="stable")
        lacking = order[~np.isin(order, self.labels.classes)][: _FIRST_LABELS // 2].tolist()
        likeliest = partial(self._learner.likeliest, self._probabilities, self.labels)
        return [row for label in lacking for row in likeliest(label, 1)]

    def suggestions(self) -> dict[str, str]:
        names = self.start.card.labels
        best = self._learner.beliefs(self._probabilities, self.labels).argmax(1)
        return {item.digest: names[index] for item, index in zip(self.items, best, strict=False)}
