"""Every task, by the name that settings and saved models give it."""

from afield._tasks.base import Task
from afield._tasks.classify import Classify
from afield._tasks.reid import Reid

TASKS: dict[str, Task] = {"classify": Classify(), "reid": Reid()}
