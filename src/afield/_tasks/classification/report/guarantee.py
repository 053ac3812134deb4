"""What a user asked of the review marks, and how far it is proven, in words."""

from collections.abc import Sequence
from typing import Any

from afield._report.wording import counting, percent
from afield._store.metrics import Wish


def wish_text(recall_of: str | None, share: float) -> str:
    if recall_of is None:
        return f"at most {100 * share:g}% error"
    return f"{100 * share:g}% of '{recall_of}' caught"


def sentences(wishes: Sequence[Wish], site: str, has_target: bool) -> list[str]:
    found = []
    if met := [own for own in wishes if own.met]:
        proven = " and ".join(wish_text(own.recall_of, own.share) for own in met)
        found.append(
            f"Guaranteed for images like those of {site}, 95 times in 100: {proven}. That rests on"
            f" {counting(met[0].labels, 'random label')}."
        )
    found += [_not_yet(own, has_target) for own in wishes if not own.met]
    if wishes and wishes[0].review is not None:
        found[-1] += f" The thresholds send {percent(wishes[0].review, 0)} of the images to review."
    return found


def on_holding(found: dict[str, Any]) -> list[str]:
    """`found` is what `evaluate` gives under "guarantee"."""
    lines = []
    for check in found["checks"]:
        name, most, rate = check["recall_of"], check["most"], percent(check["missed"])
        what = f"{rate} of the unmarked predictions are wrong"
        what = what if name is None else f"{rate} of '{name}' is missed"
        how = "held" if check["held"] else "did not hold"
        if not check["held"] and check["low"] <= most:
            how += " on these images, though chance could explain that"
        promise = wish_text(name, most if name is None else 1 - most)
        lines.append(f"The guarantee of {promise} at {found['site']} {how}: {what}.")
    return [*lines, f"{percent(found['review'], 0)} of these images go to review."]


def _not_yet(wish: Wish, has_target: bool) -> str:
    start = f"Not guaranteed yet: {wish_text(wish.recall_of, wish.share)}."
    if wish.more is None:
        return f"{start} The model errs too often for more random labels to show it. Teach it more."
    of = "" if has_target else " of a target"
    if not wish.labels:
        about = "if all come out right" if wish.recall_of is None else "as far as predictions tell"
        return f"{start} That takes {wish.more:,} random labels{of} or more, {about}."
    return f"{start} That takes about {counting(wish.more, 'more random label')}."
