"""check."""

import json
from typing import Annotated

from typer import Argument

from afield._cli.options import Json, Layout, Root
from afield._errors import UserError, first_few

_MOST_LISTED = 20
_MOST_COLUMNS = 8


def check(
    paths: Annotated[list[str], Argument(metavar="PATH...", help="Folders, lists or CSVs.")],
    as_json: Json = False,
    root: Root = None,
    layout: Layout = None,
) -> None:
    """Show what is in the data and what is wrong with it. Changes nothing."""
    from afield._console import print_table, printable
    from afield._data.check import check_data

    if layout not in (None, "auto", "classes", "domains"):
        raise UserError(f"--layout is classes or domains, not '{layout}'.")
    found = check_data(
        paths,
        root,
        "classes" if layout == "classes" else "domains" if layout == "domains" else "auto",
    )
    if as_json:
        print(json.dumps(found, indent=2))
        return

    def section(title: str, lines: list[str]) -> None:
        if lines:
            more = [f"and {len(lines) - _MOST_LISTED:,} more; --json lists all"] * (
                len(lines) > _MOST_LISTED
            )
            print(
                f"\n{title}",
                *(f"  {printable(line)}" for line in lines[:_MOST_LISTED] + more),
                sep="\n",
            )

    for path, described in found["layouts"].items():
        print(printable(f"{path}: {described}"))
    domains = list(found["counts"])
    for start in range(0, len(domains), _MOST_COLUMNS):
        shown = domains[start : start + _MOST_COLUMNS]
        rows = [
            (name, *(found["counts"][d].get(name, 0) for d in shown)) for name in found["classes"]
        ]
        if found["unlabeled"]:
            rows.append(("(no label)", *(found["unlabeled"].get(d, 0) for d in shown)))
        totals = [sum(row[column] for row in rows) for column in range(1, len(shown) + 1)]
        print()
        print_table(("class", *shown), [*rows, ("(all)", *totals)])
    section("Unreadable files", [f"{path}: {why}" for path, why in found["unreadable"].items()])
    section(
        "Classes missing from a domain",
        [f"{d}: {first_few(names, 12)}" for d, names in found["missing_classes"].items()],
    )
    section(
        "Imbalance",
        [
            f"{domain}: '{gap['largest']}' has {gap['ratio']:.1f} times the images of"
            f" '{gap['smallest']}'"
            for domain, gap in found["imbalance"].items()
        ],
    )
    for kind, groups in found["copies"].items():
        section(
            f"Copies {kind.replace('_', ' ')} ({sum(len(g) - 1 for g in groups):,})",
            [first_few(g, 4) for g in groups],
        )
    section("Notes", found["notes"])
    section("To train", [found["command"]] if found["command"] else [])
