"""From a recipe and a data set's folder to tasks with real paths."""

import itertools
import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from afield._bench.recipe import Domains, Recipe, Task
from afield._errors import UserError, first_few, suggest
from afield._names import class_key
from afield._readers.tree import Folder, scan

ROLES = ("sources", "target", "unlabeled", "test")
_Split = tuple[str, list[str], str]  # a task's name, its sources and what it holds out


class MissingData(UserError):
    """A path that a task names is not there."""


def list_tasks(recipe: Recipe, data: Path, *, reid: bool = False) -> list[Task]:
    """The generated tasks, amended by those of the same name, and then the other listed ones."""
    generated = _generate(recipe.domains, data, reid) if recipe.domains else []
    tasks, listed = {task.name: task for task in generated}, set()
    for task in recipe.tasks:
        if task.name in listed:
            raise UserError(f"Two tasks are named '{task.name}'. Rename one.")
        listed.add(task.name)
        if task.name in tasks:
            task = tasks[task.name].model_copy(update=task.model_dump(exclude_unset=True))
        if not task.sources:
            hint = suggest(task.name, (other.name for other in generated)) if generated else ""
            raise UserError(f"The task '{task.name}' names no sources. {hint}".rstrip())
        if not (task.test or task.target):
            raise UserError(f"The task '{task.name}' needs a test or a target to be scored on.")
        tasks[task.name] = task
    return list(tasks.values())


def locate(tasks: Sequence[Task], data: Path, *, reid: bool) -> list[Task]:
    """Start each path from `data`, or say what should have been there."""
    roles = defaultdict(set)
    for task, role in itertools.product(tasks, ROLES):
        for name in getattr(task, role):
            roles[name].add(role)
    paths = {name: _find(data, name) for name in roles}
    if absent := [name for name, path in paths.items() if not os.path.exists(path)]:
        found = f"{data} has no {first_few(absent)}" if data.is_dir() else f"There is no {data}"
        lines = [f"\n  {data / name}{_content(name, roles[name], reid)}" for name in sorted(roles)]
        raise MissingData(f"{found}. With this --data, the bench looks for:{''.join(lines)}")
    return [
        task.model_copy(
            update={
                **{role: [paths[name] for name in getattr(task, role)] for role in ROLES},
                "root": task.root and _find(data, task.root),
            }
        )
        for task in tasks
    ]


def _generate(domains: Domains, data: Path, reid: bool) -> list[Task]:
    if domains.tasks == "pairs-by-folder":
        splits = _pairs_by_folder(domains.names, data)
    else:
        names = list(dict.fromkeys(domains.names)) or _domains_in(data, reid)
        if len(names) < 2:
            raise UserError("domains.names needs two domains or more.")
        others = [(held, [name for name in names if name != held], held) for held in names]
        splits = _pairs(names) if domains.tasks == "pairs" else others
    role = "target" if domains.role == "target" else "test"
    return [
        Task(name=name, sources=sources).model_copy(update={role: [held]})
        for name, sources, held in splits
    ]


def _pairs(names: list[str], folder: str = "") -> list[_Split]:
    title = f"{folder}: " if folder else ""
    return [
        (f"{title}{one} to {held}", [os.path.join(folder, one)], os.path.join(folder, held))
        for one, held in itertools.permutations(names, 2)
    ]


def _pairs_by_folder(wanted: list[str], data: Path) -> list[_Split]:
    def holds_domains(folder: Folder) -> bool:
        return len(folder.children) > 1 and all(domain.children for domain in folder.children)

    def names_in(folder: Folder) -> list[str]:
        return [os.path.basename(child.path) for child in folder.children]

    root = scan(str(data)) if data.is_dir() else Folder(data.name, str(data))
    tasks = dict(zip(names_in(root), root.children, strict=True))
    if not wanted and holds_domains(root) and not any(map(holds_domains, root.children)):
        return _pairs(names_in(root))  # the folder of one task
    names = wanted or list(tasks)
    unfit = [name for name in names if name not in tasks or not holds_domains(tasks[name])]
    if unfit or not names:
        found = f"In {data}, there are not two labelled domains in {first_few(unfit)}"
        raise UserError(
            f"{found if tasks else f'There is no folder of images in {data}'}. --data names a"
            " folder of tasks, laid out as:"
            f"\n  {data / '<task>' / '<domain>' / '<class>' / '<image>'}"
        )
    return [split for name in names for split in _pairs(names_in(tasks[name]), name)]


def _domains_in(data: Path, reid: bool) -> list[str]:
    folders = scan(str(data)).children if data.is_dir() else []
    flat = [folder.name for folder in folders if not folder.children]
    if len(folders) > 1 and not flat:
        return [os.path.basename(folder.path) for folder in folders]
    if not data.is_dir():
        found = f"There is no folder {data}"
    elif flat:
        found = f"In {data}, there are no class folders in {first_few(flat)}"
    else:
        found = f"{data} holds {f'only {folders[0].name}' if folders else 'no folder of images'}"
    raise UserError(
        f"{found}. --data names a folder of two labelled domains or more, laid out as:"
        f"\n  {data / '<domain>'}{_content('', ROLES, reid)}"
    )


def _find(data: Path, name: str) -> str:
    """Copies of a data set differ in spelling, as `Real World` and `Real_World` do."""
    path = Path(os.path.realpath(data), name)
    if not os.path.exists(path) and os.path.isdir(path.parent):
        alike = [p for p in path.parent.glob("*") if class_key(p.name) == class_key(path.name)]
        path = alike[0] if len(alike) == 1 else path
    return os.path.normpath(path)


def _content(name: str, roles: Collection[str], reid: bool) -> str:
    kinds = {".txt": "  (lines of 'path/to/image.jpg 3')", ".csv": "  (columns path and label)"}
    market = ["bounding_box_train"] if {*roles} - {"test"} else []
    market += ["query", "bounding_box_test"] if "test" in roles else []
    folder = f"  (holding {', '.join(market)})" if reid else f"{os.sep}<class>{os.sep}<image>"
    return kinds.get(Path(name).suffix.lower(), folder)
