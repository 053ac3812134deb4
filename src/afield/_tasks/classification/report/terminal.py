"""A run's verdict and scores in the terminal."""

from pathlib import Path
from typing import Any

from afield._console import log, print_table, say
from afield._errors import first_few
from afield._report.wording import percent, span
from afield._store.metrics import ClassifierMetrics, DomainScores, Scores, read_classifier_metrics
from afield._tasks.classification.report import answers
from afield._tasks.classification.report.guarantee import on_holding
from afield._tasks.classification.report.unscored import beside_table, classes_of
from afield._tasks.classification.report.verdict import verdict_of
from afield._tasks.scoring import ON_A_TRAINING_SCORE

_OPEN_SET = {"hos": "HOS", "os": "OS", "os_star": "OS*", "unk": "UNK", "accuracy": "accuracy"}
_CLOSED_SET = {"accuracy": "accuracy", "balanced_accuracy": "balanced"}
_MOST_CLASSES, _SHARES_KEPT = 12, (0.5, 0.8, 0.9, 1)


def print_run(folder: Path) -> list[str]:
    metrics = read_classifier_metrics(folder)
    verdict = verdict_of(metrics, folder)
    say(verdict.headline, *verdict.details, *(f"  Doubt: {doubt}" for doubt in verdict.doubts))
    if metrics.adapted and any(own.labels for own in metrics.sites.values()):
        notes = metrics.review.notes if metrics.review else []
        say(*(notes or answers.on_the_marks(metrics.review)), answers.origin(metrics))
        if absent := [k for k, own in metrics.answered.items() if own.sources and not own.target]:
            say(f"It gives no image of the target the class {first_few(absent)}.")
    else:
        _print_evidence(metrics, classes_of(folder))
    if len(metrics.sites) > 1:
        print()
        print_table(("site", "verdict", "labels", "accuracy"), answers.by_site(metrics), left=2)
    return [line for step in verdict.steps for line in (step.advice, f"  {step.command}")]


def print_evaluation(found: dict[str, Any]) -> None:
    """What `Model.evaluate` returns."""
    scores = Scores.model_validate(found)
    _print_scores({"overall": scores}, [*scores.recall, *found["unscored_classes"]])
    if found["training_score"]:
        say("", ON_A_TRAINING_SCORE, "")
        _print_classes(scores)
        return
    start = "As they" if found["random"] else "If these images"
    say("", f"{start} are a random sample, accuracy is {span(scores.interval)}.")
    if skipped := found.get("skipped_images"):
        say(f"That allows for {skipped:,} more that were skipped.")
    say(*(on_holding(found["guarantee"]) if found["guarantee"] else ()), "")
    _print_classes(scores)
    points = {
        next(point for point in scores.coverage if point.kept >= share): None
        for share in (_SHARES_KEPT if len(scores.coverage) > 1 else ())
    }
    if points:
        say("", "With the least sure answers set aside:")
        print_table(
            ("kept", "confidence from", "accuracy", "interval"),
            [
                (percent(p.kept, 0), f"{p.confidence:.3f}", percent(p.accuracy), span(p))
                for p in points
            ],
            left=0,
        )
    say("", "Intervals hold the true figure 95 times in 100.")


def _print_evidence(metrics: ClassifierMetrics, classes: list[str]) -> None:
    if metrics.adapted:
        say("", answers.origin(metrics))
    if metrics.scored:
        print()
        _print_scores(metrics.scored, classes)
    if shown := answers.most_moved(metrics.answered, _MOST_CLASSES):
        print()
        print_table(
            ("class", "answers on the target", "share of the sources"),
            [(name, percent(own.target), percent(own.sources)) for name, own in shown.items()],
        )
        if rest := len(metrics.answered) - len(shown):
            say(f"The other {rest:,} differ less; metrics.json has them all.")
    notes = metrics.review.notes if metrics.review else []
    if sentences := [*answers.on_the_marks(metrics.review), *notes]:
        say("", *sentences)


def _print_scores(groups: dict[str, Scores], classes: list[str]) -> None:
    """A row for each group of images, and for each domain of a group that has several."""
    rows: list[tuple[str, DomainScores]] = []
    for name, scores in groups.items():
        domains = scores.domains
        rows.append((f"{name} ({next(iter(domains))})" if len(domains) == 1 else name, scores))
        rows += [(f"  {domain}", own) for domain, own in domains.items() if len(domains) > 1]
    columns = _OPEN_SET if rows[0][1].open_set else _CLOSED_SET
    print_table(
        ("", "images", *columns.values()),
        [
            (name, f"{own.images:,}", *(percent(getattr(own, key)) for key in columns))
            for name, own in rows
        ],
    )
    say(*beside_table(groups, classes))
    for name, scores in groups.items():
        if not (unseen := scores.unseen_classes):
            continue
        listed = first_few((f"{label} ({count:,})" for label, count in unseen.items()), 10)
        if scores.open_set:
            log.info(f"Scored as unknown, because no source has their class: {listed}.")
        else:
            log.warning(
                f"Left out of the {name} score, because no source has their class: {listed}. "
                "A model trained with --open-set can answer 'unknown'."
            )


def _print_classes(scores: Scores) -> None:
    rows = []
    for name, own in scores.per_class.items():
        cells = [
            f"{percent(share, 0)} ({100 * ends.low:.0f}-{100 * ends.high:.0f})"
            if (share := getattr(own, key)) is not None
            else "-"
            for key, ends in own.intervals
        ]
        rows.append((name, f"{own.images:,}", f"{own.answered:,}", *cells))
    print_table(("class", "images", "answered", "precision", "recall", "F1"), rows)
