"""Learning in the background, so that the person never waits for it."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from afield._console import log
from afield._labels.store import LabelStore
from afield._tasks.sites import Deployment
from afield._tasks.table import task_named

_Result = TypeVar("_Result")
_LABELS_AN_UPDATE, _CHOSEN_AN_UPDATE = 4, 20


class Learner:
    def __init__(self, deployment: Deployment, site: str) -> None:
        self._deployment, self._thread = deployment, ThreadPoolExecutor(1)
        self._task, self._site = task_named(deployment.model.card.task), site
        self.pupil = self._task.pupil(deployment, site)
        self._asked = self._learnt = store = deployment.store
        self.measured: list[dict[str, Any]] = []  # as the random labels grew
        self.problem: str | None = None
        self._take(store)

    @property
    def busy(self) -> bool:
        return self._learnt is not self._asked

    def notice(self, store: LabelStore, at_once: bool = False) -> None:
        """Learns again after a few new answers, or after anything was taken back or changed."""
        before, now = ({(d, o.label) for d, o in s.labels.items()} for s in (self._asked, store))
        has_changed = before - now or store.priors != self._asked.priors
        if has_changed or len(now - before) >= (1 if at_once else _LABELS_AN_UPDATE):
            self._asked = store
            self._thread.submit(self._learn)

    def alone(self, work: Callable[[], _Result]) -> _Result:
        """Runs `work` between two updates."""
        return self._thread.submit(work).result()

    def _learn(self) -> None:
        if (store := self._asked) is self._learnt:  # an earlier turn already took the newest
            return
        try:
            self._take(store)
            self.problem = None
        except Exception as error:  # labelling can go on with the last update
            self.problem = f"The model could not learn from the latest labels: {error}"
            log.warning(self.problem)
        self._learnt = store

    def _take(self, store: LabelStore) -> None:
        if store.priors != self._deployment.store.priors:
            now = self._deployment._replace(store=store)
            self.pupil, self._deployment = self._task.pupil(now, self._site), now
        self.lesson = self.pupil.lesson(store.copy(), _CHOSEN_AN_UPDATE)
        latest = self.lesson.figure
        earlier = [own for own in self.measured if latest and own["images"] < latest["images"]]
        self.measured = [*earlier, latest] if latest else []
