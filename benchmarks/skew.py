"""Adapting to targets of any class proportions, against ignoring them.

python benchmarks/skew.py --data field

Each target is taken whole, as 20 images, and cut to nine tenths or all of one class, with up to
three classes in turn. The weights of the evidence are also chosen with each task left out.
"""

import copy
import itertools
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean
from typing import NamedTuple
from unittest import mock

import numpy as np
from cached import Case, cases, model_of, parser_of
from scale import print_table

from afield._arrays import Array
from afield._evaluation.estimate import verdict_on
from afield._heads import readings
from afield._heads.lda import Lda
from afield._heads.priors import of_every_class
from afield._store.model import FittedModel
from afield._tasks.classification.adapter import at_target

WEIGHTS = ("_OF_THE_TAIL", "_OF_THE_PILE", "_ENOUGH")
GRID = [*itertools.product((1, 2, 3), (2, 3, 4, 5), np.arange(-1.5, 1, 0.25).tolist())]
SAY = {"whole": 3, "9:1": 1, "one class": 1, "20 images": 0.5}  # in the choice of the weights


class Trial(NamedTuple):
    """Each score is the accuracy and the balanced accuracy."""

    direction: str
    classes: int
    cut: str
    evidence: readings.Evidence
    ignored: Array
    as_a_shift: Array
    otherwise: Array  # by the reading that is taken if the evidence is against a shift
    with_priors: list[Array]
    estimate_holds: bool | None  # None where no figure is shown
    holds_with_priors: list[bool | None]

    def under(self, weights: tuple[float, ...]) -> Array:
        with mock.patch.multiple(readings, **dict(zip(WEIGHTS, weights, strict=True))):
            return self.as_a_shift if self.evidence.for_a_shift > 0 else self.otherwise


def cuts(case: Case) -> Iterator[tuple[str, Case]]:
    random, counts = np.random.default_rng(case.seed), np.bincount(case.truths)
    yield "whole", case
    for label in [own for own in random.permutation(len(counts)) if counts[own] >= 18][:3]:
        own, rest = np.flatnonzero(case.truths == label), np.flatnonzero(case.truths != label)
        yield "9:1", case.only(np.r_[own, random.permutation(rest)[: round(len(own) / 9)]])
        yield "one class", case.only(own)
        yield "20 images", case.only(random.permutation(len(case.truths))[:20])


def trial(fitted: Lda, model: FittedModel, name: str, cut: Case) -> Trial:
    def adapted(priors: Array | None = None) -> Lda:
        head = copy.copy(fitted)
        head.notes_ = []
        return head.adapt(cut.target, priors)

    def scores(head: Lda) -> Array:
        hits = head.linear_.logits(cut.target).argmax(1) == cut.truths
        recalls = [hits[cut.truths == own].mean() for own in np.unique(cut.truths)]
        return 100 * np.array([hits.mean(), fmean(recalls)])

    with mock.patch.object(readings, "read", wraps=readings.read) as read:
        head = adapted()
    evidence = read.call_args.args[0]
    side = 1 if evidence.for_a_shift > 0 else -1
    with mock.patch.object(readings, "_ENOUGH", side * np.inf):  # which forces the other reading
        both = [scores(head), scores(adapted())][::side]
    classes, counts = cut.source.classes, np.bincount(cut.source.labels)
    largest = classes[np.bincount(cut.truths).argmax()]

    def holds(head: Lda, priors: dict[str, float]) -> bool | None:
        own = at_target(model._replace(head=head.linear_).updated(priors=priors), cut.target)[1]
        truth = scores(head)[0] / 100
        return None if verdict_on(own) == "unknown" else own["low"] <= truth <= own["high"]

    wrong = [{largest: own} for own in (0.8, 0.95) if name == "9:1"]
    heads = [adapted(of_every_class(own, classes, counts)) for own in wrong]
    found = [*map(scores, heads)], holds(head, {}), [*map(holds, heads, wrong)]
    return Trial(cut.task, len(classes), name, evidence, scores(fitted), *both, *found)


def left_out(trials: list[Trial]) -> list[Array]:
    """Each trial's scores under the weights that do best on the other tasks."""
    sizes = defaultdict(int)
    for own in trials:
        sizes[own.direction, own.cut] += 1
    say = np.array([SAY[own.cut] / sizes[own.direction, own.cut] for own in trials])
    table = np.array([[own.under(weights) for own in trials] for weights in GRID])
    tasks = np.array([own.direction.partition(":")[0] for own in trials])
    best = {task: (table[..., 0] @ (say * (tasks != task))).argmax() for task in set(tasks)}
    print(f"Weights, with a task left out: {sorted({GRID[own] for own in best.values()})}.")
    return [table[best[task], row] for row, task in enumerate(tasks)]


def summary(trials: list[Trial], scores: list[Array]) -> Iterator[tuple[str, ...]]:
    for name in [*SAY, "whole, two classes"]:
        found = defaultdict(list)
        for own, score in zip(trials, scores, strict=True):
            if name in (own.cut, own.classes == 2 and f"{own.cut}, two classes"):
                found[own.direction].append([*own.ignored, *score])
        if found:
            means = np.array([np.mean(own, 0) for own in found.values()])
            gains = means[:, 2] - means[:, 0]
            worst = f"{gains.min():+.1f} ({[*found][gains.argmin()]})"
            figures = (f"{own:.1f}" for own in means.mean(0))
            yield name, *figures, f"{gains.mean():+.1f}", worst, str((gains < -10).sum())


def report(every: list[Case]) -> None:
    trials = []
    for case in every:
        fitted = Lda().fit(case.source)
        model = model_of(case.only(np.arange(0)), fitted)[0]
        trials += [trial(fitted, model, name, cut) for name, cut in cuts(case)]
    shipped = tuple(getattr(readings, name) for name in WEIGHTS)
    header = ("ignored", "balanced", "lda", "balanced", "gain", "worst", "lost over 10")
    print_table(("as shipped", *header), *summary(trials, [own.under(shipped) for own in trials]))
    if len({own.direction.partition(":")[0] for own in trials}) > 1:
        print_table(("task left out", *header), *summary(trials, left_out(trials)))
    given = np.mean([own.with_priors for own in trials if own.with_priors], 0)
    print("9:1 with priors of 80% and of 95%, and balanced:", given.T.round(1).tolist())
    by_cut = {name: [own.estimate_holds for own in trials if own.cut == name] for name in SAY}
    by_cut["9:1 with priors"] = [one for own in trials for one in own.holds_with_priors]
    for name, holds in by_cut.items():
        shown = [own for own in holds if own is not None]
        print(f"{name}: {len(shown)} of {len(holds)} get an estimate, and {sum(shown)} hold.")


def main() -> None:
    options = parser_of(__doc__).parse_args()
    report(list(cases(options.recipe, options.data, options.seeds)))


if __name__ == "__main__":
    main()
