"""Choosing the few images whose predictions a report explains."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from afield._labels.store import LabelStore
from afield._names import class_key
from afield._store.card import Card
from afield._store.dataset import Dataset, Item
from afield._store.outputs import Outputs

_CASES = 6


class Cases(NamedTuple):
    role: str
    rows: list[int]
    are_mistakes: bool


def with_labels(
    card: Card, dataset: Dataset, outputs: dict[str, Outputs], store: LabelStore
) -> tuple[Dataset, dict[str, Outputs]]:
    """The target with the store's labels, and predictions that had not learnt them."""
    own, target = outputs["target"], list(dataset.target)
    predicted, confidence = own.predicted.copy(), own.confidence.copy()
    for row, item in enumerate(target):
        label = store.labels.get(item.digest)
        if label and label.label and label.prediction and label.prediction[0] in card.labels:
            target[row] = item._replace(label=label.label)
            predicted[row] = card.labels.index(label.prediction[0])
            confidence[row] = label.prediction[1]
    own = own._replace(predicted=predicted, confidence=confidence)
    return dataset._replace(target=target), outputs | {"target": own}


def choose_cases(card: Card, dataset: Dataset, outputs: dict[str, Outputs]) -> Cases | None:
    """Confident mistakes, the rarest class's first. Where none is known, the surest predictions."""
    present = [role for role, own in outputs.items() if len(own.predicted)]
    roles = [role for role in ("target", "test") if role in present] or present
    for role in roles:
        truths, answers = truths_of(card, getattr(dataset, role)), outputs[role].predicted.tolist()
        pairs = enumerate(zip(truths, answers, strict=True))
        if kinds := {row: pair for row, pair in pairs if pair[0] not in (None, pair[1])}:
            sizes = Counter(truths)
            rarity = {pair: sizes[pair[0]] for pair in kinds.values()}
            return Cases(role, _surest_of_each(kinds, outputs[role], rarity), are_mistakes=True)
    for role in roles:
        answered = dict(enumerate(outputs[role].predicted.tolist()))
        return Cases(role, _surest_of_each(answered, outputs[role], {}), are_mistakes=False)
    return None


def truths_of(card: Card, items: list[Item]) -> list[int | None]:
    """Indices of the model's labels. None is no label, or one that the model cannot give."""
    index_of = {class_key(name): index for index, name in enumerate(card.classes)}
    other = None if card.unknown.kind == "none" else len(card.classes)
    return [None if i.label is None else index_of.get(class_key(i.label), other) for i in items]


def _surest_of_each(
    kinds: Mapping[int, Any], outputs: Outputs, order: Mapping[Any, int]
) -> list[int]:
    """The surest row of each kind, by `order` and then the commonest; then the next surest."""
    sampled, confidence = set(outputs.rows.tolist()), outputs.confidence.tolist()
    sizes, seen, keys = Counter(kinds.values()), Counter[object](), {}
    # Only the sampled rows have their nearest training images.
    for row in sorted(kinds, key=lambda row: (row not in sampled, -confidence[row])):
        keys[row] = seen[kinds[row]], order.get(kinds[row], 0), -sizes[kinds[row]]
        seen[kinds[row]] += 1
    return sorted(keys, key=keys.__getitem__)[:_CASES]
