"""Every task by name."""

from afield._errors import UserError, suggest
from afield._predict.model import Model
from afield._tasks.base import Task
from afield._tasks.classification.task import Classification
from afield._tasks.multilabel.task import MultiLabel
from afield._tasks.regression.task import Regression
from afield._tasks.reid.task import Reid

TASKS: dict[str, Task] = {
    task.name: task for task in (Classification(), MultiLabel(), Regression(), Reid())
}
METRIC_TITLES = {
    name: title
    for task in TASKS.values()
    for name, title in (*task.metrics.items(), *task.open_set_metrics.items())
}
PLAIN_METRICS = {name for task in TASKS.values() for name in task.plain_metrics}


def task_named(name: str) -> Task:
    if name not in TASKS:
        raise UserError(f"There is no task '{name[:80]}'. {suggest(name, TASKS)}")
    return TASKS[name]


def task_of(model: Model) -> Task:
    return next(task for task in TASKS.values() if type(model) is task.model)
