"""The default head: a discriminant of the sources, carried over to the target if there is one."""

from collections.abc import Mapping
from typing import Self

import numpy as np
from pydantic import Field

from afield._arrays import Array, thinned
from afield._errors import first_few
from afield._heads import readings
from afield._heads.base import FEWEST_TARGET_ROWS, Head, Source
from afield._heads.folds import how_chosen
from afield._heads.gaussians import Gaussians
from afield._heads.prompts import weigh_prompts, with_prompts
from afield._heads.self_training import self_train
from afield._heads.shift import Moments, Shift, estimate_shift, for_both_domains
from afield._heads.tuning import SHRINKAGES, Tuned, augmented, tune
from afield._linear import Linear
from afield._needs import Needs

_MOST_ROWS = 8192  # for the sources' covariance
_CHANGES = {
    "crop": "cropped",
    "turn": "turned or mirrored",
    "colour": "recoloured",
    "blur": "blurred",
}
_READINGS = {
    "given": "The target's offset was taken out, less what the proportions that you gave explain.",
    "shift": "The target seems to hold a mix of the classes, so its offset was taken out.",
    "proportions": (
        "The sources' classes still stand out in the target, so its class proportions were"
        " estimated from the predictions, and only the rest of its offset was taken out."
    ),
    "large class": (
        "The target seems to be mostly '{}', so only part of its offset was taken out. If it is"
        " not, give its rough class proportions with --priors."
    ),
    "undecided": (
        "The head is not adapted. Most of the target is taken for '{}', and nothing shows whether"
        " that is so or comes from the shift. --priors or ten labels would settle it."
    ),
}


class Lda(Head):
    class Config(Head.Config):
        shrinkage: float | None = Field(None, gt=0)  # by cross-validation if unset
        neighbours: int = Field(10, ge=0, le=1000)
        rounds: int = Field(5, ge=0, le=100)
        views: int = Field(400, ge=0, le=100_000)

    config: Config
    needs = Needs(target_if_given=True, stands_alone=True)
    class_names, saturates = "help", True

    def fit(self, source: Source) -> Self:
        tuned, self._classes = tune(source, self.config.shrinkage), source.classes
        self.learnt_from_ = augmented(source, tuned.harmful)
        self._gaussians = Gaussians.from_rows(*self.learnt_from_, len(source.classes))
        self._counts = np.bincount(source.labels)
        self._moments = Moments.of(thinned(source.rows, _MOST_ROWS))
        chosen = self.config.model_dump(exclude={"views"}) | {"shrinkage": tuned.shrinkage}
        if source.domains is None or not source.domains.any():  # or it would measure a shift
            chosen |= {"cross_validated": len(tuned.hits), "right": tuned.hits.sum()}
        self.notes_ = _on_the_sources(source, self.config, tuned)
        if source.prompts is not None:
            weight, note = weigh_prompts(source.prompts, source)
            chosen |= {"prompts": source.prompts, "prompt_weight": weight} if weight else {}
            self.notes_.append(note)
        self.hyperparameters_ = {name: np.asarray(value) for name, value in chosen.items()}
        self.linear_ = self._finished(self._gaussians.discriminant(tuned.shrinkage), source.rows)
        return self

    def fit_gaussians(
        self, gaussians: Gaussians, classes: list[str], hyperparameters: Mapping[str, Array]
    ) -> Self:
        """From what a model keeps of its sources."""
        self._gaussians, self._classes, self._counts = gaussians, classes, gaussians.counts
        self._moments = Moments(gaussians.centre, gaussians.total_covariance)
        usual = self.config.model_dump(exclude={"views"})
        usual["shrinkage"] = usual["shrinkage"] or SHRINKAGES[0]
        self.hyperparameters_ = {k: np.asarray(v) for k, v in (usual | {**hyperparameters}).items()}
        discriminant = gaussians.discriminant(self._setting("shrinkage"))
        self.linear_ = self._finished(discriminant, gaussians.centre + gaussians.means)
        return self

    def adapt(self, target: Array, priors: Array | None = None) -> Self:
        if reason := self._reason_to_stay(len(target)):
            self.notes_.append(f"The head is not adapted to a target, because {reason}.")
            return super().adapt(target, priors)
        source, shrinkage = self._gaussians, self._setting("shrinkage")
        usual = (self._counts / self._counts.sum()).astype(np.float32)
        shift = estimate_shift(source, source.discriminant(shrinkage), self._counts, target)
        if priors is not None:
            reading = readings.with_proportions(shift, source, usual, priors, target)
            self.notes_.append(_READINGS["given"])
        else:
            evidence = readings.weigh(source, shrinkage, usual, target, shift)
            kind, reading = (
                readings.read(evidence, shift),
                readings.as_a_shift(shift, usual, target),
            )
            self.notes_.append(_READINGS[kind].format(self._classes[evidence.largest]))
            if kind in ("undecided", "large class"):
                self.for_labels_ = self._self_trained(target, reading)[0]
            if kind == "undecided":
                return self
            if kind == "large class":
                priors = readings.with_a_large_class(usual, evidence.largest)
                reading = readings.with_proportions(shift, source, usual, priors, target)
            reading = shift if kind == "proportions" else reading
        self.linear_, smoothed = self._self_trained(target, reading)
        counts = np.bincount(self.linear_.logits(target).argmax(1), minlength=len(self._classes))
        self.target_priors_ = dict(zip(self._classes, (counts / len(target)).tolist(), strict=True))
        self.notes_ += _on_the_target(smoothed, self.target_priors_)
        return self

    def _self_trained(self, target: Array, shift: Shift) -> tuple[Linear, bool]:
        """Also returns whether neighbours were safe to use."""
        linear, smoothed = self_train(
            self._gaussians,
            (self._counts / self._counts.sum()).astype(np.float32),
            target,
            shift,
            shrinkage=self._setting("shrinkage"),
            rounds=int(self._setting("rounds")),
            neighbours=int(self._setting("neighbours")),
        )
        offset = shift.centre - self._gaussians.centre
        linear = for_both_domains(linear, offset, self._moments, Moments.of(target))
        return self._finished(linear, target), smoothed

    def _setting(self, name: str) -> float:
        return float(self.hyperparameters_[name])

    def _finished(self, linear: Linear, rows: Array) -> Linear:
        """`rows` are where it will be used."""
        if (prompts := self.hyperparameters_.get("prompts")) is not None:
            linear = with_prompts(linear, prompts, self._setting("prompt_weight"), rows)
        return linear.scaled_to(rows)

    def _reason_to_stay(self, rows: int) -> str | None:
        if not rows:
            return "the run has none"
        if not self._setting("rounds"):
            return "lda.rounds is 0"
        if rows < FEWEST_TARGET_ROWS:
            return f"fewer than {FEWEST_TARGET_ROWS} images cannot show how it differs"
        return None


def _on_the_sources(source: Source, config: Lda.Config, tuned: Tuned) -> list[str]:
    how = how_chosen(config.shrinkage, source)
    notes = [f"The head is a discriminant with a shrinkage of {tuned.shrinkage:g}, {how}."]
    used = [name for change, name in _CHANGES.items() if change not in tuned.harmful]
    if source.augmentations and used:
        notes.append(
            f"It also learnt from augmented source images ({'; '.join(used)})."
            " --set lda.views=0 turns those off."
        )
    return notes + [
        f"Images that were {_CHANGES[change]} are left out, as they made it worse on the sources."
        for change in tuned.harmful
    ]


def _on_the_target(smoothed: bool, priors: dict[str, float]) -> list[str]:
    smoothing = ", smoothed over nearest neighbours" * smoothed
    ordered = sorted(priors, key=priors.__getitem__, reverse=True)
    found = first_few((f"{name} {priors[name]:.0%}" for name in ordered if priors[name] >= 0.01), 6)
    return [
        f"The head was then refitted to its own predictions on the target{smoothing}.",
        f"The largest classes that it finds in the target are: {found or 'all under 1%'}.",
    ]
