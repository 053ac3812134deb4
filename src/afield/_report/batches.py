"""What `watch` found, in the words that the terminal and the page share."""

from typing import Any

from afield._console import command, print_table, say
from afield._errors import first_few
from afield._report.wording import percent, with_span
from afield._store.metrics import Estimate

Result = dict[str, Any]  # what `afield.watch` returns
Batch = dict[str, Any]
_MOST_MOVES, _SMALLEST_MOVE, _LEAST_FAMILIAR = 3, 0.05, 3


def headline(result: Result) -> str:
    batches = result["batches"]
    shifted = sum(batch["status"] == "shifted" for batch in batches)
    if len(batches) == 1:
        return "The batch has shifted." if shifted else "The batch shows no shift."
    if not shifted:
        return f"None of the {len(batches):,} batches shows a shift."
    return f"{shifted:,} of {len(batches):,} batches {'has' if shifted == 1 else 'have'} shifted."


def basis(result: Result) -> str:
    return (
        f"Each batch is compared with the model's {result['reference']}. More of the same is called"
        f" shifted at most {percent(result['false_alarm_rate'], 0)} of the time."
    )


def trusted_estimate(batch: Batch) -> Estimate | None:
    trusted = batch["estimate"] and batch["verdict"] != "unknown"
    return Estimate.model_validate(batch["estimate"]) if trusted else None


def accuracy(batch: Batch) -> str:
    estimate = trusted_estimate(batch)
    return with_span(estimate) if estimate else "cannot tell"


def remarks(batch: Batch) -> list[str]:
    doubts = (batch["estimate"] or {}).get("doubts", [])
    moves = _moves(batch) if len(batch["answered"]) > 1 else []  # a number is no share
    return [*(f"Doubt: {doubt}" for doubt in doubts), *batch["notes"], *moves]


def print_watch(result: Result) -> None:
    has_estimate = result["task"] == "classify"
    say(headline(result), basis(result), "")
    print_table(
        (
            "batch",
            "status",
            "images",
            "distance",
            "unfamiliar",
            *["estimated accuracy"] * has_estimate,
        ),
        [
            (
                batch["path"],
                batch["status"],
                f"{batch['images']:,}",
                f"{batch['distance']:.2f}",
                percent(batch["unfamiliar"], 0),
                *([accuracy(batch)] if has_estimate else []),
            )
            for batch in result["batches"]
        ],
        left=2,
    )
    say("A distance above 1 is a shift.")
    for batch in result["batches"]:
        lines = remarks(batch)
        if batch["status"] == "shifted" or batch["unfamiliar"]:
            outliers = batch["least_familiar"][:_LEAST_FAMILIAR]
            lines += [f"Least familiar: {image['path']} ({image['label']})" for image in outliers]
        if lines:
            say("", f"{batch['path']}:", *(f"  {line}" for line in lines))
    if shifted := [batch["path"] for batch in result["batches"] if batch["status"] == "shifted"]:
        adapt = command("adapt", "MODEL", "--target", shifted[-1], "--out", "NEW_RUN")
        say("", "Next:", "If the change is here to stay, adapt the model to it:", f"  {adapt}")


def _moves(batch: Batch) -> list[str]:
    before, now = batch["expected"], batch["answered"]
    gaps = {name: abs(now.get(name, 0) - before.get(name, 0)) for name in before | now}
    moves = [
        f"{name} from {percent(before.get(name, 0), 0)} to {percent(now.get(name, 0), 0)}"
        for name in sorted(gaps, key=gaps.__getitem__, reverse=True)
        if gaps[name] >= _SMALLEST_MOVE
    ]
    return [f"The answers' shares moved: {first_few(moves, _MOST_MOVES)}."] * bool(moves and before)
