"""Images that wait for an answer, leased to the browser's tabs so that no two get the same."""

import abc
import time
from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

from afield._apps.label.history import History, Step
from afield._apps.label.label_file import Answer, Answers, Kind
from afield._store.dataset import Item

_LEASED = 2  # the image on the screen, and the next, which the browser loads meanwhile
_LEASE_SECONDS = 120  # after which a silent tab's images go to others


class Offer(NamedTuple):
    digest: str
    kind: Kind


class Outcome(NamedTuple):
    """What finishing wrote, and the command that uses it."""

    path: str
    command: str
    notes: str = ""  # on what the labels did


class AnsweredElsewhere(Exception):
    """An image has got another label since the tab showed it."""

    def __init__(self, label: str) -> None:
        self.label = label


class Queue(abc.ABC):
    def __init__(self, images: Sequence[Item], file: Answers) -> None:
        self.images = {image.digest: image for image in images}
        self.file = file
        self.history = History(file, self._write)
        self._leases: dict[str, tuple[float, list[Offer]]] = {}
        self._offered: dict[tuple[str, str], Kind] = {}  # by tab and digest; it outlasts a lease

    @property
    def labels(self) -> dict[str, str]:
        return self.file.labels

    @property
    def skipped(self) -> list[str]:
        return self.file.skipped

    @property
    def can_finish(self) -> bool:
        return bool(self.labels)

    def lease(self, tab: str) -> list[Offer]:
        """What the tab shows now and next. It stays the same until the tab answers."""
        now, labels = time.monotonic(), self.labels
        lease = [
            offer
            for offer in self._leases.pop(tab, (now, []))[1]
            if offer.digest not in labels and offer.digest not in self.skipped
        ]
        self._leases = {t: held for t, held in self._leases.items() if held[0] > now}
        taken = self._taken() | {offer.digest for offer in lease}
        while len(lease) < _LEASED and (offer := self._pick(taken)):
            lease.append(offer)
            taken.add(offer.digest)
        # The last images may lie with a tab that was closed.
        if not lease and (offer := self._pick(labels.keys())):
            lease.append(offer)
        self._leases[tab] = (now + _LEASE_SECONDS, lease)
        self._offered |= {(tab, offer.digest): offer.kind for offer in lease}
        return lease

    def answer(self, tab: str, digest: str, label: str | None, seen: str | None) -> Step:
        """None skips the image. `seen` is the label that the tab showed it to have."""
        saved = self.labels.get(digest)
        if saved is not None and saved not in (seen, label):
            if label is None:
                return []
            raise AnsweredElsewhere(saved)
        kind = "change" if saved else self._offered.get((tab, digest), self.file.kind_of(digest))
        return self.history.do(tab, [Answer(digest, kind, label, skipped=label is None)])

    def grid(self) -> dict[str, list[str]]:
        """By predicted class, the images that may be confirmed together."""
        return self._grid_candidates(self._taken())

    def confirm(self, tab: str, digests: Iterable[str], label: str) -> Step:
        """Leaves out any that were answered since, or that the random draw has come near."""
        free = {digest for own in self.grid().values() for digest in own}
        wanted = [digest for digest in dict.fromkeys(digests) if digest in free]
        return self.history.do(tab, [Answer(digest, "grid", label) for digest in wanted])

    def move(self, tab: str, label: str, to: str | None) -> Step:
        """Gives every image of one class another. With None, they wait for an answer again."""
        digests = [digest for digest, own in self.labels.items() if own == label]
        return self.history.do(tab, [Answer(digest, "change", to) for digest in digests])

    def undo(self, tab: str) -> Step:
        """If that leaves one image with no answer, the tab shows it again."""
        step = self.history.undo(tab)
        if len(step) == 1 and (taken := step[0].after).kind != "grid":
            offer = Offer(taken.digest, taken.kind)
            held = [own for own in self._leases.get(tab, (0, []))[1] if own.digest != offer.digest]
            if step[0].before == Answer(offer.digest, "change"):
                self._leases[tab] = (time.monotonic() + _LEASE_SECONDS, [offer, *held][:_LEASED])
        return step

    def _taken(self) -> set[str]:
        leased = (offer.digest for _, held in self._leases.values() for offer in held)
        return {*self.labels, *leased}

    def _write(self, answers: Sequence[Answer]) -> None:
        self.file.write(answers)

    def _grid_candidates(self, taken: Set[str]) -> dict[str, list[str]]:
        """Neither `taken` nor skipped, and in the order in which to show them."""
        return {}

    @abc.abstractmethod
    def _pick(self, taken: Set[str]) -> Offer | None:
        """The best image to ask about, of those neither `taken` nor skipped."""

    @abc.abstractmethod
    def suggestion(self, offer: Offer) -> str | None: ...

    @abc.abstractmethod
    def finish(self) -> Outcome: ...
