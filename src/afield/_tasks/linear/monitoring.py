"""What a model of tags or numbers answers for a batch that `watch` is given."""

from collections.abc import Iterable, Mapping
from typing import Any

from afield._arrays import Array
from afield._store.model import FittedModel
from afield._tasks.base import Batch
from afield._tasks.linear.scheme import Scheme
from afield._tasks.watching import Answers, Seen, judge_batches


def watch(
    scheme: Scheme,
    model: FittedModel,
    batches: Iterable[Batch],
    site: str | None,
    metrics: Mapping[str, Any],
) -> dict[str, Any]:
    names = model.card.classes

    def named(means: Array) -> dict[str, float]:
        return dict(zip(names, means.tolist(), strict=False))

    def answers(seen: Seen) -> Answers:
        outputs, name = scheme.model._of_rows(model, seen.rows), seen.head.card.site
        measured = metrics.get(name, {}).get("measured") if seen.is_like_its_site else None
        notes = scheme.moves(named(seen.usual), now := named(scheme.usual(outputs)))
        if measured:
            notes.append(
                f"It is like {name}, where the {scheme.title} is {scheme.shown(measured['score'])}."
            )
        verdict = "measured" if measured else "unknown"
        figures = {"estimate": None, "verdict": verdict, "measured": measured}
        figures |= {"answered": now, "expected": named(seen.usual)}
        return Answers(scheme.texts(outputs, names), figures, notes)

    return judge_batches(model, batches, site, named, answers)
