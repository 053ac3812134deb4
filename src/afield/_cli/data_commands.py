"""check."""

import json
from typing import Annotated, Any

from typer import Argument

from afield._cli.options import Group, ImageColumn, Json, LabelColumn, Layout, Root, Task
from afield._errors import UserError, first_few

_MOST_LISTED = 20
_MOST_COPIES = 5
_MOST_COLUMNS = 8


def check(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Folders, lists or CSVs.")],
    as_json: Json = False,
    root: Root = None,
    layout: Layout = None,
    image_column: ImageColumn = None,
    label_column: LabelColumn = None,
    group: Group = None,
    task: Task = None,
) -> None:
    """Show what is in the data and what is wrong with it. Changes nothing."""
    from afield._dataset.check import check_data
    from afield._readers.label_kind import OtherTask
    from afield._readers.records import Columns
    from afield._tasks.table import task_named

    def checked(task: str | None) -> dict[str, Any]:
        kind = task_named(task).labels if task else None
        return check_data(
            paths, root, chosen, Columns(image_column, label_column, group, kind), task
        )

    if layout not in (None, "auto", "classes", "domains", "names"):
        raise UserError(f"--layout is classes or domains, or names, and not '{layout}'.")
    chosen: Any = layout or "auto"
    try:
        found = checked(task)
    except OtherTask as other:
        found = checked(other.task)
    if as_json:
        print(json.dumps(found, indent=2))
        return
    _print_counts(found)
    _print_findings(found)


def _print_counts(found: dict[str, Any]) -> None:
    from afield._console import print_table, printable
    from afield._readers.folders import DOMAIN_FOLDERS
    from afield._tasks.table import task_named

    for path, described in found["layouts"].items():
        print(printable(f"{path}: {described}"))
    if any(DOMAIN_FOLDERS in described for described in found["layouts"].values()):
        print("If the domains below are really classes, pass --layout classes.")
    domains, classes = list(found["counts"]), found["classes"]
    kind = task_named(found["task"]).labels_are if found["task"] != "reid" else "classes"
    named = f"{kind.capitalize()}: {len(classes):,}"
    print(f"Images: {found['images']:,}. {named}. Domains: {len(domains):,}.")
    if splits := found["splits"]:
        print(f"Splits: {', '.join(f'{count:,} {name}' for name, count in splits.items())}.")
    if found["groups"]:
        print(f"Groups: {found['groups']:,}.")
    for start in range(0, len(domains), _MOST_COLUMNS):
        shown = domains[start : start + _MOST_COLUMNS]
        rows = [(name, *(found["counts"][d].get(name, 0) for d in shown)) for name in classes]
        if found["unlabeled"]:
            rows.append(("(no label)", *(found["unlabeled"].get(d, 0) for d in shown)))
        totals = [found["sizes"][domain] for domain in shown]
        print()
        print_table(("class" if kind == "classes" else "", *shown), [*rows, ("(all)", *totals)])


def _print_findings(found: dict[str, Any]) -> None:
    from afield._dataset.remarks import on_imbalance

    _section(
        f"Unreadable files ({len(found['unreadable']):,}), which train skips",
        [f"{path}: {why}" for path, why in found["unreadable"].items()],
    )
    _section(
        "Classes missing from a domain",
        [f"{d}: {first_few(names, 12)}" for d, names in found["missing_classes"].items()],
    )
    _section("Imbalance", [on_imbalance(*gap) for gap in found["imbalance"].items()])
    for kind, groups in found["copies"].items():
        _section(
            f"Copies {kind.replace('_', ' ')} ({sum(len(group) - 1 for group in groups):,}), "
            "which train keeps on one side of its validation split",
            [_copies_line(group) for group in groups],
            _MOST_COPIES,
        )
    _section("Notes", found["notes"])
    _section("To train", [found["command"]] if found["command"] else [])


def _copies_line(paths: list[str]) -> str:
    if len(set(paths)) == 1:
        return f"{paths[0]} is named {len(paths)} times"
    return first_few(dict.fromkeys(paths), 2)


def _section(title: str, lines: list[str], most: int = _MOST_LISTED) -> None:
    from afield._console import printable

    if lines:
        print(f"\n{title}", *(f"  {printable(line)}" for line in lines[:most]), sep="\n")
    if len(lines) > most:
        print(f"  and {len(lines) - most:,} more lines; --json has them all")
