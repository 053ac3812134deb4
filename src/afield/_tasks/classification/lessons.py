"""What the labelling page learns of a classifier's site, as its labels come in."""

from afield._evaluation.estimate import UNDECIDED
from afield._evaluation.review import ReviewConfig
from afield._labels.store import LabelStore
from afield._tasks.base import Lesson
from afield._tasks.classification.adapter import ClassifierAdapter
from afield._tasks.classification.concluding import conclude_site
from afield._tasks.classification.refitting import refitted
from afield._tasks.classification.report.guarantee import wish_text
from afield._tasks.sites import Deployment


class ClassifierPupil:
    def __init__(self, deployment: Deployment, site: str) -> None:
        self._adapter = ClassifierAdapter(deployment, site, refitted)
        self.images = self._adapter.images

    def lesson(self, store: LabelStore, count: int) -> Lesson:
        found, estimate = (
            conclude_site(self._adapter, store, ReviewConfig()),
            self._adapter.estimate,
        )
        return Lesson(
            suggestions=found.learnt.update.suggestions(),
            order=[image.digest for image in found.to_teach(count)],
            figure=found.measured.figure() if found.measured else None,
            strata=found.strata(),
            wishes=[
                o.model_dump() | {"wish": wish_text(o.recall_of, o.share)} for o in found.wishes
            ],
            is_undecided=bool(estimate and UNDECIDED in estimate["doubts"]),
        )
