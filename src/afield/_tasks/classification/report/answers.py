"""What a run says of its answers on the target, beyond how many are right."""

from afield._errors import first_few
from afield._report.wording import counting, percent, with_span
from afield._store.metrics import Answered, ClassifierMetrics, Review


def most_moved(answered: dict[str, Answered], most: int) -> dict[str, Answered]:
    """The classes whose share differs most from the sources', in their own order."""

    def gap(name: str) -> float:
        return abs(answered[name].target - (answered[name].sources or 0))

    kept = set(sorted(answered, key=gap, reverse=True)[:most])
    return {name: shares for name, shares in answered.items() if name in kept}


def on_the_marks(review: Review | None) -> list[str]:
    shares = {"unsure": review.unsure, "unfamiliar": review.unfamiliar} if review else {}
    marked = [f"{percent(share)} as {mark}" for mark, share in shares.items() if share is not None]
    return [f"Of the target's images, the model marks {' and '.join(marked)}."] * bool(marked)


def origin(metrics: ClassifierMetrics) -> str:
    if not (adapted := metrics.adapted):
        return ""
    sentence = f"Adapted from {adapted.model} with "
    if adapted.labels:
        sentence += (
            f"{counting(adapted.labels, 'label')}, {adapted.random_labels:,} of them random."
        )
    if earlier := sum(own.labels for own in metrics.sites.values()) - adapted.labels:
        sentence += "no new label." * (not adapted.labels)
        sentence += f" It keeps what {counting(earlier, 'earlier label')} taught."
    elif not adapted.labels:
        sentence += "no labels."
    new = first_few(adapted.new_classes, 10)
    return f"{sentence} New classes: {new}." if new else sentence


def by_site(metrics: ClassifierMetrics) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = []
    for name, own in metrics.sites.items():
        figure = own.measured or (own.estimate if own.verdict == "estimated" else None)
        rows.append((name, own.verdict, f"{own.labels:,}", with_span(figure) if figure else "-"))
    return rows
