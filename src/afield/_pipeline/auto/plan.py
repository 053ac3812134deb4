"""From `auto` to a named method and its settings, with the reasons.

Without a budget nothing is timed or costed, so the same command gives the same plan.
"""

from dataclasses import replace
from typing import NamedTuple

from afield._arrays import Array
from afield._config.config import Config, assemble
from afield._config.methods import known_methods, uses_target
from afield._config.recipes import Tables, merged
from afield._console import duration, log
from afield._encoders.downloads import in_words, is_here
from afield._encoders.pool import EncoderPool
from afield._errors import UserError
from afield._pipeline.auto.candidates import Candidate, candidates_for, text_alone, with_text
from afield._pipeline.auto.costs import TEXT_BACKBONE_BYTES, Budget
from afield._pipeline.auto.facts import gather_facts
from afield._pipeline.auto.trials import Trials, beats, mean_score
from afield._settings import TEXT_BACKBONE
from afield._store.dataset import Dataset

_FEWEST_STEPS, _MOST_EPOCHS, _LEAD_AWAY = 100, 60, 0.01
_TRIAL_ROWS, _TINY_TRIAL_ROWS, _TINY_TRIAL_STEPS = 3000, 1000, 600
_FEATURES_SHARE, _MARGIN = 0.9, 1.5  # of a budget; on the budget that is advised
_SMALLER_SIZES = (168, 112)
# Transformers lose what they know at the rates that suit convolutions.
_TRANSFORMER_RATES: Tables = {"optimizer": {"lr": 2e-5, "head_lr_factor": 50.0}}


class _Option(NamedTuple):
    """A candidate with its settings filled in."""

    candidate: Candidate
    config: Config


def plan(config: Config, dataset: Dataset, pool: EncoderPool) -> Config:
    """Reads the labels of the sources, and no others."""
    return _Planner(config, dataset, pool).plan()


class _Planner:
    def __init__(self, config: Config, dataset: Dataset, pool: EncoderPool) -> None:
        self._config, self._dataset, self._pool = config, dataset, pool
        self._facts, seconds = gather_facts(config, dataset), config.auto.seconds
        self._budget = Budget(seconds, config, dataset, pool) if seconds else None
        self._trials = Trials(dataset, _TINY_TRIAL_ROWS if self._facts.tiny else _TRIAL_ROWS)
        self._reasons: list[str] = []

    def plan(self) -> Config:
        self._describe_data()
        first, *others = self._with_second_backbone(*self._at_hand(candidates_for(self._facts)))
        best = self._with_steps(self._small_enough(self._option(first)), runs=1, share=0.8)
        self._say(f"First choice: {self._name(best)}.")
        if best.config.model.freeze:
            # Rivals on frozen features share these, so their time is spent whoever wins.
            size = {"model": {"image_size": best.config.model.image_size}}
            others = [
                c if c.most_steps else replace(c, tables=merged(c.tables, size)) for c in others
            ]
            if self._budget:
                self._budget.left -= self._budget.run_seconds(*best)
        if others and not self._trials.folds:
            self._say("There are too few labelled images to compare it with anything else.")
        elif others:
            best = self._compare(best, others)
            if self._facts.tiny:  # whose trials were shorter than the run will be
                best = self._with_steps(best, runs=1, share=0.9)
        self._say(f"Plan: {self._name(best)}.")
        if not self._facts.has_target:
            self._say("There is no --target, so the model is not adapted to any other domain.")
        elif not uses_target(best.config.methods):
            self._say("That plan learns nothing from the target's images.")
        if self._budget:
            log.info(f"Expected time from here: about {duration(self._budget.run_seconds(*best))}.")
        return best.config.changed("auto", reasons=self._reasons, chosen=self._config.auto.chosen)

    def _at_hand(self, candidates: list[Candidate]) -> list[Candidate]:
        """Tiny images can do without a backbone that cannot be downloaded."""
        trained = [own for own in candidates if own.most_steps]
        if self._facts.tiny and not self._facts.own_backbone and trained:
            try:
                self._option(candidates[0])
            except UserError as error:
                self._say(f"Not tried: {candidates[0].title}. {error}")
                return trained
        return candidates

    def _with_second_backbone(self, first: Candidate, *rest: Candidate) -> list[Candidate]:
        """With the image-text backbone beside the usual one, where there is time for it."""
        facts, others, name = self._facts, list(rest), TEXT_BACKBONE
        if first.method not in ("lda", "prototypes") or facts.own_backbone or facts.tiny:
            return [first, *others]
        try:
            usual = self._option(first)
        except UserError as error:
            if not is_here(name):
                raise
            self._say(f"{name} stands in for the usual backbone. {error}")
            return [text_alone(first)]
        both, here = with_text(first, others), is_here(name)
        try:
            if not (wanted := self._budget_for_both(usual, both[0], here)):
                self._option(both[0])
                return both
        except UserError as error:
            self._say(f"{name} is skipped. {error}")
            return [first, *others]
        self._say(
            f"With {wanted}, the plan would add a second backbone, {name}, which also reads the"
            " class names"
            + ("." if here else f" and is a download of {in_words(TEXT_BACKBONE_BYTES)}.")
        )
        return [first, *others]

    def _budget_for_both(self, usual: _Option, both: Candidate, is_here: bool) -> str | None:
        """In words, or None if there is time already."""
        if not (budget := self._budget):  # on a CPU, the default needs no large download
            has_time = self._config.names.describe or self._pool.engine.device_type != "cpu"
            return None if has_time else "enough of a --budget"
        alone, room = budget.run_seconds(*usual), _FEATURES_SHARE * budget.whole
        fixed, features = budget.text_backbone_seconds(usual.config, is_here)
        if is_here and alone + fixed <= room < alone + fixed + features:  # they may be cached
            features = budget.run_seconds(*self._option(both)) - alone
        whole = alone + fixed + features
        return None if whole <= room else f"--budget {int(_MARGIN * whole // 60) + 1}m or so"

    def _compare(self, best: _Option, others: list[Candidate]) -> _Option:
        away = self._trials.hold_out_sources
        where = "with each source held out in turn" if away else "on held-back source images"
        hits: list[Array] | None = None
        for candidate in others:
            lead = _LEAD_AWAY if away else candidate.lead_in_domain
            if lead is None or (hits and mean_score(hits) + lead >= 1):
                continue
            if candidate.most_steps and not (self._budget or self._facts.tiny):
                self._say(f"Not tried: {candidate.title}. It needs a --budget.")
                break
            try:
                runs = len(self._trials.folds) + 1
                rival = self._with_steps(self._option(candidate), runs, share=0.5)
                self._check_time(rival, best, is_tried=bool(hits))
            except UserError as error:
                self._say(f"Not tried: {candidate.title}. {error}")
                break
            if hits is None:
                hits = self._try(best)
                self._say(f"It scores {mean_score(hits):.1%} {where}.")
                if mean_score(hits) + lead >= 1:
                    continue
            try:
                theirs = self._try(rival)
            except (RuntimeError, MemoryError) as error:
                # Other ranks would wait for this one.
                if not self._pool.engine.is_out_of_memory(error) or self._pool.ranks.count > 1:
                    raise
                self._say(f"Gave up on {candidate.title}, as it ran out of memory.")
                continue
            won = beats(theirs, hits, lead)
            verdict = "a clear gain" if won else "no clear gain"
            if not won and not away and mean_score(theirs) > mean_score(hits):
                verdict += f" (on its own source it must lead by {100 * lead:.0f} points)"
            self._say(f"Tried {candidate.title}: {mean_score(theirs):.1%}, {verdict}.")
            if won:
                best, hits = rival, theirs
        return best

    def _check_time(self, rival: _Option, best: _Option, is_tried: bool) -> None:
        if not (budget := self._budget):
            return
        seconds = sum(self._trial_seconds(budget, own) for own in (rival, best)[: 2 - is_tried])
        if not rival.config.model.freeze or self._facts.tiny:  # or its features are paid for
            seconds += budget.run_seconds(*rival)
        if seconds > budget.left:
            minutes = int((2 * seconds + budget.run_seconds(*best)) // 60) + 1
            raise UserError(f"It needs --budget {minutes}m or so.")

    def _try(self, option: _Option) -> list[Array]:
        if self._budget:
            self._budget.left -= self._trial_seconds(self._budget, option)
        config = option.config.changed("train", steps=self._trial_steps(option))
        if config.train.average == "swad":  # which would need validation images of its own
            config = config.changed("train", average="ema")
        return self._trials.hits(config, self._pool)

    def _trial_steps(self, option: _Option) -> int:
        steps = option.config.train.steps
        return min(steps, _TINY_TRIAL_STEPS) if self._facts.tiny else steps

    def _trial_seconds(self, budget: Budget, option: _Option) -> float:
        folds = self._trials.folds
        images = sum(len(fold.test) for fold in folds)
        if option.config.model.freeze:  # whose features a first choice on photos has paid for
            images = len(self._trials.files()) if self._facts.tiny else 0
        fitting = len(folds) * budget.fit_seconds(*option, self._trial_steps(option))
        return fitting + budget.pass_seconds(option.config, images)

    def _option(self, candidate: Candidate) -> _Option:
        """Loads its backbone, which may fail."""
        config = self._assembled(candidate)
        is_transformer = not self._pool.encoder(config.model).has_batch_norm()
        fine_tunes = "head_first" in candidate.tables.get("optimizer", {})
        if is_transformer and fine_tunes and not config.model.last_blocks:
            candidate = replace(candidate, tables=merged(candidate.tables, _TRANSFORMER_RATES))
        return _Option(candidate, self._assembled(candidate))

    def _assembled(self, candidate: Candidate) -> Config:
        chosen = {"train": {"method": candidate.method}}
        return assemble(merged(candidate.tables, self._config.given, chosen), known_methods())

    def _small_enough(self, option: _Option) -> _Option:
        """Smaller images, where the features alone would break a budget."""
        model, budget = option.config.model, self._budget
        if not (budget and model.freeze) or "image_size" in self._config.given.get("model", {}):
            return option
        own = self._pool.encoder(model).preprocessing.size
        for size in _SMALLER_SIZES:
            if size < min(own) and budget.run_seconds(*option) > budget.left:
                tables = merged(option.candidate.tables, {"model": {"image_size": size}})
                option = self._option(replace(option.candidate, tables=tables))
                self._say(f"Larger images than {size} pixels would not fit the budget.")
        return option

    def _with_steps(self, option: _Option, runs: int, share: float) -> _Option:
        """As many as let it run that often in that share of the time left."""
        most, budget = option.candidate.most_steps, self._budget
        is_free = "steps" not in self._config.given.get("train", {})
        if not (most and is_free and (budget or self._facts.tiny)):
            return option
        epochs = _MOST_EPOCHS * len(self._dataset.train) // option.config.train.batch_size
        steps = min(most, max(epochs, most // 4))
        if budget:
            affordable = int(share * budget.left / runs / budget.step_seconds(*option))
            steps = max(min(steps, affordable // 50 * 50), _FEWEST_STEPS)
        return option._replace(config=option.config.changed("train", steps=steps))

    def _describe_data(self) -> None:
        data, facts = self._dataset, self._facts
        if not facts.has_sources:
            self._say(f"The data: no labelled images, and {len(data.target):,} target images.")
            return
        sources = f"{len(data.domains):,} sources" if len(data.domains) > 1 else "one source"
        self._say(
            f"The data: {len(data.train) + len(data.validation):,} labelled images of about"
            f" {facts.side:,} pixels from {sources}, and {len(data.target):,} target images."
        )
        if facts.are_strokes and facts.may_freeze and facts.may_train and not facts.own_backbone:
            self._say(
                "They are tiny strokes on a plain ground, which a backbone for photos hardly tells"
                " apart. --freeze uses it all the same."
            )

    def _name(self, option: _Option) -> str:
        config = option.config
        steps = f", {config.train.steps:,} steps" if option.candidate.most_steps else ""
        return f"{option.candidate.title} ({config.train.method}, {config.model.backbone}{steps})"

    def _say(self, reason: str) -> None:
        log.info(reason)
        self._reasons.append(reason)
