"""The answers in the order in which they were given, for undo and redo."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from afield._apps.label.label_file import Answer, Answers


class Change(NamedTuple):
    before: Answer
    after: Answer


Step = list[Change]  # what one key press or click did


class History:
    """Neither undo nor redo touches an answer that another tab, or an editor, has changed since."""

    def __init__(self, file: Answers, write: Callable[[Sequence[Answer]], None]) -> None:
        self._file, self._write = file, write
        self._done: list[tuple[str | None, Step]] = [
            (None, [Change(Answer(digest, "change"), Answer(digest, file.kind_of(digest), label))])
            for digest, label in file.labels.items()
        ]
        self._undone: dict[str, list[Step]] = defaultdict(list)

    def do(self, tab: str, answers: Sequence[Answer]) -> Step:
        step = [Change(self._now(own.digest), own) for own in answers if not self._holds(own)]
        if step:
            self._write([change.after for change in step])
            self._done.append((tab, step))
            self._undone.pop(tab, None)
        return step

    def to_undo(self, tab: str) -> Step:
        return self._last(tab)[1]

    def undo(self, tab: str) -> Step:
        place, step = self._last(tab)
        if step:
            self._write([change.before for change in step])
            del self._done[place]
            self._undone[tab].append(step)
        return step

    def to_redo(self, tab: str) -> Step:
        return self._last_undone(tab)[1]

    def redo(self, tab: str) -> Step:
        place, step = self._last_undone(tab)
        if step:
            self._write([change.after for change in step])
            del self._undone[tab][place:]
            self._done.append((tab, step))
        return step

    def _last(self, tab: str) -> tuple[int, Step]:
        """The tab's newest step or, if it has none, the newest of all."""
        places = range(len(self._done) - 1, -1, -1)
        for among in ((place for place in places if self._done[place][0] == tab), places):
            for place in among:
                if step := [own for own in self._done[place][1] if self._holds(own.after)]:
                    return place, step
        return 0, []

    def _last_undone(self, tab: str) -> tuple[int, Step]:
        undone = self._undone.get(tab, [])
        for place in reversed(range(len(undone))):
            if step := [own for own in undone[place] if self._holds(own.before)]:
                return place, step
        return 0, []

    def _now(self, digest: str) -> Answer:
        return Answer(digest, "change", self._file.labels.get(digest), digest in self._file.skipped)

    def _holds(self, answer: Answer) -> bool:
        return self._now(answer.digest) == answer._replace(kind="change")
