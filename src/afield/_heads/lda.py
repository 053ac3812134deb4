"""The default head: a discriminant of the sources, carried over to the target if there is one."""

import torch
from pydantic import Field

from afield._errors import first_few
from afield._heads.base import Arrays, Head
from afield._heads.discriminant import Gaussians, fit_gaussians
from afield._heads.folds import how_chosen
from afield._heads.names import with_names
from afield._heads.place import Place, at_both_places, locate
from afield._heads.self_labelling import self_label
from afield._heads.tuning import Tuned, tune, with_views
from afield._section import Section

FEWEST_TARGET_ROWS = 10
_MOST_HOME_ROWS = 8192
_CHANGES = {
    "crop": "cropped",
    "turn": "turned or mirrored",
    "colour": "recoloured",
    "blur": "blurred",
}


class LdaConfig(Section):
    shrinkage: float | None = Field(None, gt=0)  # by cross-validation if unset
    neighbours: int = Field(10, ge=0, le=1000)
    rounds: int = Field(5, ge=0, le=100)
    views: int = Field(400, ge=0, le=100_000)


def fit_lda(arrays: Arrays, config: LdaConfig) -> Head:
    tuned = tune(arrays, config.shrinkage)
    learnt_from = with_views(arrays, tuned.harmful)
    head = _solve(fit_gaussians(*learnt_from, len(arrays.classes)), arrays, config, tuned)
    return head._replace(learnt_from=learnt_from, kept={"shrinkage": torch.tensor(tuned.shrinkage)})


def _solve(gaussians: Gaussians, arrays: Arrays, config: LdaConfig, tuned: Tuned) -> Head:
    target = arrays.target
    head, notes = gaussians.head(tuned.shrinkage), _on_the_sources(arrays, config, tuned)
    if reason := _reason_to_stay(len(target), config):
        note = f"The head is not adapted to a target, because {reason}."
        head = with_names(head._replace(notes=[*notes, note]), arrays, arrays.source)
        return head.scaled_to(arrays.source)

    source_counts = arrays.labels.bincount()
    place = locate(gaussians, head, source_counts, target)
    head, smoothed = self_label(
        gaussians,
        source_counts / len(arrays.labels),
        target,
        place,
        shrinkage=tuned.shrinkage,
        rounds=config.rounds,
        neighbours=config.neighbours,
    )
    home = arrays.source[:: -(-len(arrays.source) // _MOST_HOME_ROWS)]
    head = at_both_places(head, place.centre - gaussians.centre, home, target)
    head = with_names(head._replace(notes=notes), arrays, target).scaled_to(target)
    counts = head.logits(target).argmax(1).bincount(minlength=len(arrays.classes))
    shares = dict(zip(arrays.classes, (n / len(target) for n in counts.tolist()), strict=True))
    notes = head.notes + _on_the_target(place, smoothed, shares)
    return head._replace(notes=notes, target_shares=shares)


def _reason_to_stay(rows: int, config: LdaConfig) -> str | None:
    if not rows:
        return "the run has none"
    if not config.rounds:
        return "lda.rounds is 0"
    if rows < FEWEST_TARGET_ROWS:
        return f"fewer than {FEWEST_TARGET_ROWS} images cannot show where a place lies"
    return None


def _on_the_sources(arrays: Arrays, config: LdaConfig, tuned: Tuned) -> list[str]:
    how = how_chosen(config.shrinkage, arrays)
    notes = [f"The head is a discriminant with a shrinkage of {tuned.shrinkage:g}, {how}."]
    if arrays.views and (used := [n for c, n in _CHANGES.items() if c not in tuned.harmful]):
        notes.append(
            f"It also learnt from altered views of the source images ({'; '.join(used)})."
            " --set lda.views=0 turns those off."
        )
    notes += [
        f"Views that were {_CHANGES[change]} are left out, as they made it worse on the sources."
        for change in tuned.harmful
    ]
    return notes


def _on_the_target(place: Place, smoothed: bool, shares: dict[str, float]) -> list[str]:
    distance = f"{place.distance:.1f} times as far as a class lies from their centre"
    if place.trust > 0.5:
        where = (
            f"The target lies off the sources, {distance}, but the answers there are still clear."
            " That offset was taken out, and the target's class shares were estimated from the"
            " answers."
        )
    else:
        where = (
            f"The target lies far from the sources, {distance}. That offset was taken out. Answers"
            " are no guide to class shares so far away, so they were drawn towards the sources'"
            " shares. If the target holds mostly one class, label a few of its images, or train"
            " with --set lda.rounds=0."
        )
    helped = (
        "Images that look alike mostly got one answer, so they were labelled together."
        if smoothed
        else "Each image was labelled alone, as look-alikes were not a safe guide."
    )
    ordered = sorted(shares, key=shares.__getitem__, reverse=True)
    found = first_few((f"{name} {shares[name]:.0%}" for name in ordered if shares[name] >= 0.01), 6)
    return [
        where,
        f"The head then labelled the target and moved its classes there. {helped}",
        f"The largest shares that it finds in the target are: {found or 'all under 1%'}.",
    ]
