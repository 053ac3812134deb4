"""Scores as tables."""

import shlex
from typing import TYPE_CHECKING, Any

from afield._console import log, print_table
from afield._errors import first_few

if TYPE_CHECKING:
    from afield import Run

_OPEN_SET = {"hos": "HOS", "os": "OS", "os_star": "OS*", "unk": "UNK"}
_CLOSED_SET = {"accuracy": "accuracy", "balanced_accuracy": "balanced"}


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def print_scores(groups: dict[str, dict[str, Any]]) -> None:
    """A row for each group of images, and for each domain of a group that has several."""
    rows = []
    for name, scores in groups.items():
        domains = scores["domains"]
        rows.append((f"{name} ({next(iter(domains))})" if len(domains) == 1 else name, scores))
        rows += [(f"  {domain}", own) for domain, own in domains.items() if len(domains) > 1]
    columns = {**_OPEN_SET, "accuracy": "accuracy"} if "hos" in rows[0][1] else _CLOSED_SET
    print_table(
        ("", "images", *columns.values()),
        [
            (name, f"{scores['images']:,}", *(percent(scores[key]) for key in columns))
            for name, scores in rows
        ],
    )
    for name, scores in groups.items():
        if not (unseen := scores["unseen_classes"]):
            continue
        listed = first_few((f"{label} ({count:,})" for label, count in unseen.items()), 10)
        if "hos" in scores:
            log.info(f"Scored as unknown, because no source has their class: {listed}.")
        else:
            log.warning(
                f"Left out of the {name} score, because no source has their class: {listed}. "
                "A model trained with --open-set can answer 'unknown'."
            )


def print_matching(scores: dict[str, Any]) -> None:
    columns = {"map": "mAP", "rank1": "rank-1", "rank5": "rank-5", "rank10": "rank-10"}
    counts = (f"{scores[key]:,}" for key in ("queries", "gallery"))
    row = (*counts, *(percent(scores[key]) for key in columns))
    print_table(("queries", "gallery", *columns.values()), [row], left=0)
    if unmatched := scores["unmatched_queries"]:
        log.warning(f"{unmatched:,} queries have no match from another camera, and are left out.")


def print_run(run: "Run") -> None:
    from afield._tasks.table import TASKS

    metrics = run.metrics
    roles = ["validation", "target", "test"]
    if "map" in metrics:
        print_matching(metrics)
    elif groups := {role: metrics[role] for role in roles if role in metrics}:
        print_scores(groups)
    if estimate := metrics.get("estimate"):
        low, middle, high = (f"{estimate[key]:.0%}" for key in ("low", "accuracy", "high"))
        print(f"\nEstimated accuracy on the target, without its labels: {middle} ({low} to {high})")
        if estimate["doubts"] and "target" not in metrics:
            command = shlex.join(["afield", "evaluate", str(run.path), f"{run.path}/to-label.csv"])
            log.warning(f"{' '.join(estimate['doubts'])} Label to-label.csv, then run: {command}")
    options = TASKS[metrics.get("task", "classify")].predict_options
    if (run.path / "report.html").is_file():
        log.info(f"The report is {run.path / 'report.html'}")
    log.info(
        f"The model is in {run.path}. Use it with: afield predict {shlex.quote(str(run.path))}"
        f" IMAGES{options}"
    )
