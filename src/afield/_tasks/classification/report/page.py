"""What a classifier's report and its notebook summary draw."""

from pathlib import Path
from typing import Any

from afield._labels.store import LabelStore
from afield._report import charts
from afield._report.pictures import Tile
from afield._report.render import render
from afield._store import run_folder
from afield._store.card import Card
from afield._store.dataset import Dataset
from afield._store.labels import read_labels_file
from afield._store.metrics import read_classifier_metrics
from afield._store.outputs import read_explanations, read_outputs
from afield._tasks.base import ReportValues
from afield._tasks.classification.cases import with_labels
from afield._tasks.classification.report import answers
from afield._tasks.classification.report.findings import Findings
from afield._tasks.classification.report.reasons import reasons_of
from afield._tasks.classification.report.unscored import beside_table, classes_of
from afield._tasks.classification.report.verdict import verdict_of


def report_values(folder: Path, card: Card, dataset: Dataset) -> ReportValues:
    metrics = read_classifier_metrics(folder)
    outputs = read_outputs(folder / run_folder.OUTPUTS, dataset, len(card.labels))
    stored = folder / run_folder.LABEL_STORE
    store = LabelStore(dataset, read_labels_file(stored) if stored.is_file() else None)
    dataset, outputs = with_labels(card, dataset, outputs, store)
    scored = {role: scores for role, scores in metrics.scored.items() if scores.images}
    role = next((role for role in ("target", "test", "validation") if role in scored), None)
    points, findings = scored[role].coverage if role else [], Findings(card, dataset, outputs)
    values: dict[str, Any] = {
        "metrics": metrics,
        "verdict": verdict_of(metrics, folder),
        "review": answers.on_the_marks(metrics.review),
        "origin": metrics.adapted and answers.origin(metrics),
        "role": role,
        "coverage": charts.coverage(points) if len(points) > 1 else None,
        "trade_offs": [*map(charts.trade_off, metrics.review.trade_offs if metrics.review else ())],
        "findings": findings,
        "reasons": None,
    }
    if (file := folder / run_folder.EXPLANATIONS).exists():
        explanations = read_explanations(file, dataset, len(card.classes))
        values["reasons"] = reasons_of(card, dataset, outputs, explanations)

    def rows() -> list[list[Tile]]:
        return [findings.least_sure(), *(tiles for _, tiles in findings.unknown_groups())]

    return values | ({"repeat": metrics.adapted.command} if metrics.adapted else {}), rows


def summary(folder: Path) -> str:
    metrics = read_classifier_metrics(folder)
    return render(
        "classification/report/summary.html",
        folder=folder,
        verdict=verdict_of(metrics, folder),
        scored=metrics.scored,
        unscored=beside_table(metrics.scored, classes_of(folder)),
    )
