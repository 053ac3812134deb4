"""What `compare` found, in the terminal and on a page."""

import os
from pathlib import Path
from typing import Any

from afield._console import print_table, say
from afield._errors import UserError
from afield._files import write_atomically
from afield._images.decoding import Decoding
from afield._report.pictures import tiles_of_files
from afield._report.render import render

Result = dict[str, Any]  # what `afield.compare` returns
Table = list[list[str]]
_MOST_PICTURED = 48


def check_page_name(out: Path | None) -> None:
    if out and (out.suffix.lower() not in (".html", ".htm") or not os.path.isdir(out.parent)):
        raise UserError(f"Cannot write {out}: name a file ending in .html in a folder that exists.")


def print_comparison(result: Result, title: str, lower_is_better: bool) -> None:
    say(*_verdicts(result, lower_is_better))
    for header, *rows in _tables(result, title):
        print()
        print_table(header, rows)
    say("", _basis(result))


def write_comparison(
    result: Result, title: str, lower_is_better: bool, out: Path, decoding: Decoding
) -> None:
    sheets = []
    for own in result["differences"]:
        for kind in ("worse", "better", "as wrong"):
            if shown := [one for one in own["changed"] if one["is"] == kind][:_MOST_PICTURED]:
                captions = [f"{o['before']} → {o['after']} (truly {o['label']})" for o in shown]
                tiles = tiles_of_files([one["path"] for one in shown], captions, decoding)
                sheets.append((own["path"], kind, own.get(kind), tiles))
    verdicts, tables = _verdicts(result, lower_is_better), _tables(result, title)
    values = {"verdicts": verdicts, "tables": tables, "basis": _basis(result), "sheets": sheets}
    write_atomically(out, render("comparison.html", **values))  # type: ignore[arg-type]


def _verdicts(result: Result, lower_is_better: bool) -> list[str]:
    first, found = result["models"][0]["path"], []
    for own in result["differences"]:
        if own["low"] <= 0 <= own["high"]:
            found.append(f"These images do not show whether {own['path']} or {first} is better.")
        else:
            how = "better" if (own["high"] < 0) == lower_is_better else "worse"
            found.append(f"{own['path']} is {how} than {first}.")
    return found


def _basis(result: Result) -> str:
    saw = f"Each model saw the same {result['images']:,} images."
    if left_out := result["left_out"]:
        saw += f" {left_out:,} more are left out, as a model learnt from them."
    if result["lacks_taught"]:
        return (
            f"{saw} Images that teach are mostly hard ones, so the rest are no random sample, and"
            " show too little of what the labels gained. Compare on images outside the target."
        )
    return f"{saw} If those are a random sample, an interval holds the true figure 95 times in 100."


def _tables(result: Result, title: str) -> list[Table]:
    metric, models, differences = result["metric"], result["models"], result["differences"]
    form, scale = (".3g", 1) if result["task"] == "regression" else (".1f", 100)

    def shown(own: dict[str, Any]) -> str:
        return f"{scale * own[metric]:{form}}"

    def gain(own: dict[str, Any]) -> str:
        return "{} ({} to {})".format(
            *(f"{scale * own[k]:+{form}}" for k in (metric, "low", "high"))
        )

    tables = [
        [
            ["model", title, "against the first", "better on", "worse on"],
            [models[0]["path"], shown(models[0]), "", "", ""],
            *(
                [own["path"], shown(own), gain(gap), f"{gap['better']:,}", f"{gap['worse']:,}"]
                for own, gap in zip(models[1:], differences, strict=True)
            ),
        ]
    ]
    for key, name in (("per_class", "class"), ("per_site", "site")):
        rows = [
            [part, f"{own['images']:,}", shown(own), *(gain(gap[key][part]) for gap in differences)]
            for part, own in models[0][key].items()
        ]
        if len(rows) > 1:
            gains = (f"{own['path']} against it" for own in differences)
            tables.append([[name, "images", models[0]["path"], *gains], *rows])
    return tables
