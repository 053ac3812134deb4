"""What a run promises and what to do next, in the words that the terminal and the page share."""

from pathlib import Path
from typing import NamedTuple

from afield._console import command
from afield._errors import first_few
from afield._evaluation.estimate import MAY_BE_SKEWED, UNDECIDED
from afield._report.wording import counting, percent, span, with_span
from afield._store.metrics import ClassifierMetrics, Estimate, Measured
from afield._store.run_folder import unused_name
from afield._tasks.classification.report.stronger import on_the_limit, stronger_encoder
from afield._tasks.classification.report.unscored import beside_figure, classes_of

_GOOD_ENOUGH = 0.9  # for the low end of the interval
_FEW_SKIPPED = 0.25  # of the labelled images
_USUAL_LABELS = 30  # for a run that does not say how many it wants
_HOW = {
    "all": "That is measured on all {} of the target, with their labels unseen.",
    "sample": "That is measured on {} drawn at random, whose labels the model did not learn from.",
    "cross-validation": "That is measured by cross-validation, on a sample of {}.",
    "test": "That is measured on {} of the test set, whose labels had no part in training.",
}


class Step(NamedTuple):
    advice: str
    command: str


class Verdict(NamedTuple):
    kind: str
    headline: str
    details: list[str]  # the last of which has the estimate, if the doubts are about one
    doubts: list[str]
    steps: list[Step]  # none if the verdict is good enough


def verdict_of(metrics: ClassifierMetrics, run: Path) -> Verdict:
    found = _of_the_figure(metrics, run)
    if not (limit := metrics.feature_limit):
        return found
    has_labels = any(site.labels for site in metrics.sites.values())
    steps = [Step(*own) for own in stronger_encoder(run, has_labels)]
    if steps:
        steps[0] = steps[0]._replace(advice=f"{on_the_limit(limit)} {steps[0].advice}")
        return found._replace(steps=[*found.steps, *steps])
    return found._replace(details=[on_the_limit(limit), *found.details])


def _of_the_figure(metrics: ClassifierMetrics, run: Path) -> Verdict:
    estimate, measured = metrics.estimate, metrics.measured
    doubts = list(estimate.doubts) if estimate else []

    if measured:
        headline, details = _of_measure(metrics, measured, classes_of(run))
        if (
            estimate
            and measured.estimate_held is not None
            and (estimate.low, estimate.high) != (0, 1)
        ):
            details.append(_estimate_beside(measured, estimate))
        return Verdict("measured", headline, details, [], _to_improve(metrics, measured, run))
    if not metrics.sites:
        headline = "afield cannot tell how well the model does elsewhere: the run has no target."
        advice = "For an estimate, give it images from where it will be used. They need no labels:"
        if metrics.method == "zeroshot":  # which has nothing to check its predictions against
            advice = "To measure it, give it images from where it will be used, and label a few:"
        details = _on_the_sources(metrics, classes_of(run))
        return Verdict("unknown", headline, details, [], [_to_adapt(advice, run)])
    wanted = counting(metrics.labels_wanted or _USUAL_LABELS, "image")
    steps = _to_label(f"Label {wanted} in the browser, to measure the model and improve it:", run)
    steps = steps[:1] if metrics.adapted and metrics.adapted.labels else steps
    if {UNDECIDED, MAY_BE_SKEWED} & {*doubts} and not (metrics.adapted and metrics.adapted.labels):
        settling, label = _to_settle(run), steps[0]
        steps = [*settling, label] if UNDECIDED in doubts else [label, *settling]
    if metrics.verdict != "estimated" or not estimate:
        headline = (
            f"afield cannot tell how well the model does on the target. Label {wanted} to find out."
        )
        return Verdict("unknown", headline, [], doubts, steps)
    headline = (
        f"Expect the model to label about {percent(estimate.accuracy, 0)} of the target's images"
        f" correctly ({span(estimate)})."
    )
    details = ["That is an estimate, made without any target label, and no guarantee."]
    if estimate.commonest:
        details[0] += (
            " If the classes are as common as it answers them, always giving the commonest would"
            f" score {percent(estimate.commonest, 0)}."
        )
    good = estimate.low >= _GOOD_ENOUGH and not doubts
    return Verdict("estimated", headline, details, doubts, [] if good else steps)


def _of_measure(
    metrics: ClassifierMetrics, measured: Measured, classes: list[str]
) -> tuple[str, list[str]]:
    scores = metrics.test if measured.how == "test" else metrics.target
    domains = first_few(scores.domains, 3) if scores and scores.domains else "the target"
    if measured.how != "test" and (len(metrics.sites) > 1 or not scores):
        domains = [*metrics.sites, domains][len(metrics.sites) - 1]
    whole = measured.how in ("all", "test")
    share = percent(measured.accuracy) if whole else f"about {percent(measured.accuracy, 0)}"
    headline = f"On {domains}, the model labels {share} of the images correctly ({span(measured)})."
    if measured.skipped > _FEW_SKIPPED * measured.images:  # which may be the hard ones
        headline = f"On {domains}, the model labels {span(measured)} of the images correctly."
    details = [_HOW[measured.how].format(counting(measured.images, "image"))]
    if usual := measured.commonest:
        details[0] += f" Always giving the commonest class would score {percent(usual, 0)}."
    if measured.skipped:
        details[0] += f" The interval allows for {measured.skipped:,} more that were skipped."
    if (worst := measured.worst) and worst.recall < 1:
        headline += (
            f" Its worst class is '{worst.name}', of which it finds {percent(worst.recall, 0)}"
            f" ({span(worst)})."
        )
    details += beside_figure(scores, classes)
    if scores and scores.hos is not None:
        details.append(
            f"The model names {percent(scores.os_star, 0)} of the images of known classes, and"
            f" calls {percent(scores.unk, 0)} of the others unknown (HOS {percent(scores.hos)})."
        )
    if scores and scores.unseen_classes and not scores.open_set:
        details.append(
            f"That leaves out {counting(sum(scores.unseen_classes.values()), 'image')} of classes"
            f" that no source has, which the model cannot get right: "
            f"{first_few(scores.unseen_classes, 10)}."
        )
    return headline, details


def _to_settle(run: Path) -> list[Step]:
    """Either shows whether the target is mostly one class."""
    advice = "If one class is rare there, say roughly how rare, as in CLASS=2%:"
    new, to_teach = unused_name(run), run / "to-teach.csv"
    steps = [Step(advice, command("adapt", run, "--priors", "CLASS=SHARE", "--out", new))]
    if to_teach.is_file():
        advice = "Or fill in the first ten rows of to-teach.csv, then run:"
        steps.append(Step(advice, command("adapt", run, "--labels", to_teach, "--out", new)))
    return steps


def _estimate_beside(measured: Measured, estimate: Estimate) -> str:
    figure = with_span(estimate)
    if measured.estimate_held:
        return f"The estimate made without labels, {figure}, agrees with that."
    side = "high" if estimate.accuracy > measured.accuracy else "low"
    return f"The estimate made without labels was wrong: {figure} is too {side}."


def _on_the_sources(metrics: ClassifierMetrics, classes: list[str]) -> list[str]:
    if not metrics.validation or metrics.validation.accuracy is None:
        return []
    return [
        f"On new images from the same sources it labels {percent(metrics.validation.accuracy)}"
        " correctly. Elsewhere it will usually do worse.",
        *beside_figure(metrics.validation, classes),
    ]


def _to_improve(metrics: ClassifierMetrics, measured: Measured, run: Path) -> list[Step]:
    """One step at the most."""
    if not metrics.sites:
        advice = "To do better there, adapt the model to images from that domain:"
        return [] if measured.low >= _GOOD_ENOUGH else [_to_adapt(advice, run)]
    if measured.how == "test":
        return _to_label("The target itself is not measured. Label some in the browser:", run)[:1]
    wishes = [own for own in (metrics.review.wishes if metrics.review else ()) if not own.met]
    if measured.low >= _GOOD_ENOUGH and not wishes:
        return []
    if [*metrics.sites.values()][-1].unlabelled == 0:
        return [_to_adapt("Every image has a label. To do better, give it more of them:", run)]
    if measured.how == "all":
        advice = "The target's labels have only scored the model. To let it learn from them:"
        teach = command("adapt", run, "--labels", "LABELLED_IMAGES", "--out", unused_name(run))
        return [Step(advice, teach)]
    aim = "To reach the guarantee" if wishes else "To improve the model and narrow the figure"
    what = "the skipped images and more" if measured.skipped else "more"
    return _to_label(f"{aim}, label {what} in to-label.csv or in the browser:", run)[:1]


def _to_label(advice: str, run: Path) -> list[Step]:
    steps = [Step(advice, command("label", run))]
    to_label, to_teach = run / "to-label.csv", run / "to-teach.csv"
    if to_label.is_file():
        advice = "Or measure it with a spreadsheet: fill in to-label.csv from the top, then run:"
        steps.append(Step(advice, command("evaluate", run, to_label)))
    if to_teach.is_file():
        advice = "To improve it that way, fill in to-teach.csv from the top, then run:"
        teach = command("adapt", run, "--labels", to_teach, "--out", unused_name(run))
        steps.append(Step(advice, teach))
    return steps


def _to_adapt(advice: str, run: Path) -> Step:
    return Step(advice, command("adapt", run, "--target", "IMAGES", "--out", unused_name(run)))
