"""What people are shown of a model of tags or numbers, on a page and in the terminal."""

from pathlib import Path
from typing import Any, NamedTuple

from afield._console import command, print_table, say
from afield._files import damaged
from afield._report.pictures import tiles
from afield._report.wording import counting
from afield._store import formats, run_folder
from afield._store.card import Card, load_card
from afield._store.dataset import Dataset
from afield._store.metrics import Headline, LinearMetrics
from afield._tasks.base import ReportValues
from afield._tasks.linear.charts import read_charts
from afield._tasks.linear.scheme import Scheme
from afield._tasks.scoring import ON_A_TRAINING_SCORE

_HOW = {
    "all": "all {} of its labelled images",
    "sample": "{} random images",
    "cross-validation": "{} random images, each by a head that had not learnt it",
    "test": "{} test images",
}


class Findings(NamedTuple):
    metrics: LinearMetrics
    headline: str
    details: list[str]
    tables: list[list[list[str]]]
    steps: list[tuple[str, str]]  # advice, and its command


def findings_of(scheme: Scheme, folder: Path) -> Findings:
    stored, card = run_folder.read_metrics(folder), load_card(folder)
    metrics = formats.validated(LinearMetrics, stored, file := folder / run_folder.METRICS)
    where = f"At {card.site}" if metrics.sites else "On the test"
    details, steps = scheme.remarks(card), []
    if found := metrics.measured:
        headline = f"{where}, {_figure(scheme, found)}."
        details = [
            f"That is measured on {_HOW[found.how].format(f'{found.images:,}')}, with its 95%"
            f" interval. {scheme.constant_is} would score {scheme.shown(found.constant)}.",
            *[f"The interval allows for {counting(found.skipped, 'skip')}."] * bool(found.skipped),
            *details,
        ]
    elif metrics.sites:
        headline = f"{where}, the {scheme.title} is unknown."
        details.insert(0, "Only labels of random images from there can measure it.")
    else:
        headline = f"The model is trained. Its {scheme.title} elsewhere is unknown."
        again = command("adapt", folder, "--target", "NEW_IMAGES", "--out", "NEW_RUN")
        steps.append(("Show it the images of the place where it will be used:", again))
    if metrics.sites and not any(own.labels for own in metrics.sites.values()):
        count = metrics.labels_wanted or "some"
        steps.append(
            (f"Label {count} images, to teach it and measure it:", command("label", folder))
        )
    try:
        groups: dict[str, Any] = {
            role: stored[role] for role in ("validation", "target", "test") if role in stored
        }
        tables = scheme.tables(groups) if groups else []
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise damaged(file, repr(error)) from None
    if len(metrics.sites) > 1:
        rows = [
            [name, own.verdict, f"{own.labels:,}", _span(scheme, own.measured)]
            for name, own in metrics.sites.items()
        ]
        tables.append([["site", "verdict", "labels", scheme.title], *rows])
    return Findings(metrics, headline, details, tables, steps)


def report_values(scheme: Scheme, folder: Path, card: Card, dataset: Dataset) -> ReportValues:
    drawn, found = read_charts(folder), findings_of(scheme, folder)
    images = {item.digest: item for item in (*dataset.earlier, *dataset.items())}
    shown = [digest for digest in drawn.worst if digest in images]
    worst = tiles([images[d] for d in shown], [drawn.worst[d] for d in shown], card.preprocessing)
    return {"metrics": found.metrics, "found": found, "drawn": drawn, "worst": worst}, lambda: [
        worst
    ]


def print_run(scheme: Scheme, folder: Path) -> list[str]:
    found = findings_of(scheme, folder)
    say(found.headline, *found.details)
    _print(found.tables)
    return [line for advice, words in found.steps for line in (advice, f"  {words}")]


def print_evaluation(scheme: Scheme, scores: dict[str, Any]) -> None:
    low, high = (scheme.shown(scores["interval"][end]) for end in ("low", "high"))
    start = "As they" if scores["random"] else "If these images"
    span = f"{low} to {high}, 95 times in 100"
    interval = f"{start} are a random sample, the {scheme.title} is {span}."
    say(
        ON_A_TRAINING_SCORE if scores["training_score"] else interval,
        f"{scheme.constant_is} would score {scheme.shown(scores['constant'])}.",
    )
    _print(scheme.tables({"overall": scores}))


def _print(tables: list[list[list[str]]]) -> None:
    for header, *rows in tables:
        print()
        print_table(header, rows)


def _figure(scheme: Scheme, found: Headline) -> str:
    return f"the {scheme.title} is {_span(scheme, found)}"


def _span(scheme: Scheme, found: Headline | None) -> str:
    if not found:
        return "-"
    return f"{scheme.shown(found.score)} ({scheme.shown(found.low)} to {scheme.shown(found.high)})"
