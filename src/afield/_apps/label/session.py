"""Everything that one start of the page works on, and what a tab shows of it."""

import difflib
import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from afield._apps.label.history import Step
from afield._apps.label.keys import Keys
from afield._apps.label.queue import Offer, Outcome, Queue
from afield._apps.label.suspects import SuspectQueue
from afield._apps.label.target import TargetQueue
from afield._console import printable
from afield._errors import UserError
from afield._labels.reading import likely_meant
from afield._names import as_text, class_key, finder_among
from afield._readers.lineage import Lineage
from afield._store.card import load_card
from afield._store.dataset import Dataset, Item
from afield._tasks.sites import Deployment
from afield._tasks.table import task_named

QueueName = Literal["target", "suspects"]
_EXAMPLES, _FROM_THE_TARGET = 4, 2
_LONGEST_NAME = 200
_NO_PROGRESS: dict[str, Any] = {"learning": False, "problem": None, "measured": []}
_NO_PROGRESS |= {"skipped": 0, "worst": None, "guarantee": [], "priors": None}


class NewClass(Exception):
    """A name is not a class yet. It is probably a slip for `meant`, and resembles `nearest`."""

    def __init__(self, name: str, classes: list[str]) -> None:
        self.name, self.meant = name, likely_meant(name, classes)
        by_key = {class_key(own): own for own in classes}
        near = difflib.get_close_matches(class_key(name), by_key, 1)
        self.nearest = self.meant or (by_key[near[0]] if near else None)


class Session:
    def __init__(self, run: Path, lineage: Lineage, site: Deployment | None) -> None:
        """With no target there is no site, and only suspects to review."""
        self._name = as_text(os.path.basename(os.path.abspath(run)))
        first, dataset = lineage.runs[-1], lineage.dataset
        self._own_classes: dict[QueueName, list[str]] = {"suspects": dataset.classes}
        self.queues: dict[QueueName, Queue] = {}
        self.target = TargetQueue(run, site) if site else None
        if site and self.target:
            self._own_classes["target"] = site.model.card.labels
            self.queues["target"] = self.target
        suspects = SuspectQueue(first, dataset)
        if suspects.images:
            self.queues["suspects"] = suspects
        task = task_named(load_card(run).task)
        self._kind, self._widget = task.labels, task.widget
        self._outputs = dataset.classes
        self._keys = Keys(lineage.runs, load_card(first).labels)
        self._examples = _examples(dataset, self._names_in, leave_out=suspects.images)
        self.images = {
            **{image.digest: image for own in self._examples.values() for image in own},
            **{d: image for own in self.queues.values() for d, image in own.file.images.items()},
        }

    def classes(self, queue: QueueName) -> list[str]:
        """An added class lasts as long as an image has it."""
        added = () if self._kind else self.queues[queue].labels.values()
        return list(dict.fromkeys([*self._own_classes[queue], *added]))

    def class_named(self, queue: QueueName, typed: str, surely_new: bool) -> str:
        if self._kind:
            return self._kind.typed(typed, self.classes(queue))
        return _class_named(typed, self.classes(queue), surely_new)

    def move(self, name: QueueName, tab: str, label: str, to: str | None, surely_new: bool) -> Step:
        """Renames a class, merges it into another or, with None, removes its labels."""
        if self._kind:
            raise UserError("Only a class can be renamed or moved.")
        classes = self.classes(name)
        is_added = label not in self._own_classes[name]
        if to is not None:  # an added class may get another spelling of its own name
            to = _class_named(to, [c for c in classes if c != label or not is_added], surely_new)
        step = self.queues[name].move(tab, label, to)
        if step and is_added and to is not None and to not in classes:
            self._keys.pass_on(label, to)
        return step

    def finish(self, name: QueueName) -> Outcome:
        if not self.queues[name].can_finish:
            raise UserError(
                "Label an image first." if name == "target" else "No label has changed."
            )
        outcome = self.queues[name].finish()
        if name == "target":
            self._keys.save(Path(outcome.path))
        return outcome

    def view(self, name: QueueName, tab: str) -> dict[str, Any]:
        queue = self.queues[name]
        lease = queue.lease(tab)
        return {
            "run": self._name,
            "widget": self._widget,
            "queues": {
                key: {"done": len(own.labels), "total": len(own.file.images)}
                for key, own in self.queues.items()
            },
            "offer": self._offer(name, lease[0]) if lease else None,
            "upcoming": [offer.digest for offer in lease[1:]],
            "classes": self._class_rows(name),
            "skipped": len(queue.skipped),
            "undo": self.summary(name, queue.history.to_undo(tab)),
            "redo": self.summary(name, queue.history.to_redo(tab)),
            "can_finish": queue.can_finish,
            "progress": self.progress(),
        }

    def progress(self) -> dict[str, Any]:
        return self.target.progress() if self.target else _NO_PROGRESS

    def answered(
        self, name: QueueName, label: str | None, skipped: bool, most: int
    ) -> dict[str, Any]:
        """The skipped images, or the labelled ones, of one class or of all. Newest first."""
        queue = self.queues[name]
        every = queue.labels.items()
        labelled = [digest for digest, own in every if label in (None, *self._names_in(own))]
        digests = (queue.skipped if skipped else labelled)[::-1]
        return {"total": len(digests), "images": self._offers(name, digests[:most])}

    def grid(self, name: QueueName, label: str | None, most: int) -> dict[str, Any]:
        """Of that predicted class, or else of the one with the most images."""
        candidates = self.queues[name].grid()
        counts = {own: len(digests) for own, digests in candidates.items()}
        if label is None:
            label = max(counts, key=counts.__getitem__, default=None)
        digests = candidates.get(label or "", [])
        return {"label": label, "counts": counts, "images": self._offers(name, digests[:most])}

    def summary(self, name: QueueName, step: Step) -> dict[str, Any] | None:
        """All the images of a step get the same answer."""
        if not step:
            return None
        before, after = step[0]
        return {
            "count": len(step),
            "first": self._offer(name, Offer(after.digest, "change")),
            "before": before.label,
            "label": after.label,
            "skipped": after.skipped,
        }

    def _offers(self, name: QueueName, digests: list[str]) -> list[dict[str, Any]]:
        return [self._offer(name, Offer(digest, "change")) for digest in digests]

    def _offer(self, name: QueueName, offer: Offer) -> dict[str, Any]:
        queue = self.queues[name]
        image = queue.file.images[offer.digest]
        folder, file = os.path.split(as_text(image.path))
        return {
            "image": offer.digest,
            "kind": offer.kind,
            "folder": folder,
            "file": file,
            "suggestion": queue.suggestion(offer),
            # A target's own labels are only for scoring.
            "label": image.label if name == "suspects" else None,
            "saved": queue.labels.get(offer.digest),
        }

    def _names_in(self, label: str) -> list[str]:
        return self._kind.names_in(label, self._outputs) if self._kind else [label]

    def _class_rows(self, name: QueueName) -> list[dict[str, Any]]:
        queue, labelled = self.queues[name], defaultdict(list)
        for digest, label in queue.labels.items() if name == "target" else ():
            for own in self._names_in(label):
                labelled[own].append(digest)
        keys = self._keys.of(list(dict.fromkeys(c for q in self.queues for c in self.classes(q))))
        place = {label: n for n, label in enumerate(keys)}
        known, rows = set(self._own_classes[name]), []
        for label in sorted(self.classes(name), key=lambda label: place.get(label, len(place))):
            # A class looks different in the target, so its first labels join the examples.
            sources = [image.digest for image in self._examples.get(label, [])]
            here = labelled[label][: max(_FROM_THE_TARGET, _EXAMPLES - len(sources))]
            rows.append(
                {
                    "name": label,
                    "key": keys.get(label),
                    "count": len(labelled[label]),
                    "added": label not in known,
                    "examples": [*sources[: _EXAMPLES - len(here)], *here],
                }
            )
        return rows


def _class_named(typed: str, classes: list[str], surely_new: bool) -> str:
    if typed in classes:
        return typed
    name = as_text(" ".join(typed.split()))
    if same := finder_among(classes)(name):
        return same
    if not class_key(name) or len(name) > _LONGEST_NAME or printable(name) != name:
        raise UserError(f"A class needs a name of 1 to {_LONGEST_NAME} printable characters.")
    if not surely_new:
        raise NewClass(name, classes)
    return name


def _examples(
    dataset: Dataset, names_in: Callable[[str], list[str]], leave_out: dict[str, Item]
) -> dict[str, list[Item]]:
    """Of a tag, the images that have fewest others."""
    examples: dict[str, list[Item]] = defaultdict(list)
    distinct = {image.digest: image for image in dataset.train if image.digest not in leave_out}
    named = [(names_in(image.label), image) for image in distinct.values() if image.label]
    for names, image in sorted(named, key=lambda pair: (len(pair[0]), pair[1].digest)):
        for name in (own for own in names if len(examples[own]) < _EXAMPLES):
            examples[name].append(image)
    return dict(examples)
