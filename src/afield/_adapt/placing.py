"""The head that a saved model should have at a target, before any label."""

from torch import Tensor

from afield._adapt.draft import Draft
from afield._heads.base import Arrays, Head
from afield._heads.lda import FEWEST_TARGET_ROWS, LdaConfig, fit_lda
from afield._heads.prototypes import UNKNOWN_PARTS, PrototypesConfig, fit_prototypes
from afield._heads.stand_ins import stand_ins
from afield._heads.tuning import SHRINKAGES
from afield._judgement.drift import LEVEL, drift
from afield._model.knowledge import Knowledge
from afield._model.statistics import joined

_SHARP = 0.5  # a temperature that the estimate then raises


def placed(saved: Draft, rows: Tensor, *, is_own_target: bool, fits_it: bool) -> Draft:
    """`fits_it` says that the model's head was already fitted to its own target."""
    knowledge = saved.knowledge
    if is_own_target and knowledge.untaught:  # every label is at hand, and is learnt anew
        weight, bias, temperature = knowledge.untaught
        knowledge = knowledge._replace(taught=None, untaught=None, marks=frozenset())
        draft = saved.with_head(Head(weight, bias), saved.card.classes, float(temperature))
        return _kept(draft._replace(knowledge=knowledge), "it was already fitted to this target")
    if is_own_target and fits_it and not knowledge.marks:
        return _kept(saved, "it was already fitted to this target")

    saved = saved._replace(
        knowledge=knowledge._replace(
            statistics=joined(knowledge.statistics, knowledge.taught),
            taught=None,
            untaught=None,
            marks=frozenset(),
            earlier_marks=knowledge.earlier_marks | knowledge.marks,
        )
    )
    home = knowledge.target if saved.knowledge.earlier_marks else None
    if home and drift(home, rows, LEVEL).p_value > LEVEL:
        return _kept(saved, "it has learnt from the labels of images like these")
    if len(rows) < FEWEST_TARGET_ROWS:
        return _kept(
            saved, f"fewer than {FEWEST_TARGET_ROWS} images cannot show where a place lies"
        )
    statistics = saved.knowledge.statistics
    if not (sources := statistics and stand_ins(statistics, saved.head.weight)):
        return _kept(
            saved,
            "the model holds too little of its sources to move it, as with any of format 1. It can"
            " still learn from labels; training it again would let it adapt without them",
        )
    spare = UNKNOWN_PARTS * (saved.card.unknown.kind != "none")
    arrays = Arrays(*sources, saved.card.classes, rows, spare_outputs=spare)
    head = fit_prototypes(arrays, PrototypesConfig()) if spare else fit_lda(arrays, _lda(knowledge))
    note = "The head was fitted again from the class statistics that the model holds."
    head = head._replace(notes=[note, *head.notes[0 if spare else 1 :]])
    return saved.with_head(head, saved.card.classes, _SHARP)


def _lda(knowledge: Knowledge) -> LdaConfig:
    """Stand-ins are perfectly Gaussian, so cross-validation on them would choose too little."""
    return LdaConfig(shrinkage=float(knowledge.kept.get("shrinkage", SHRINKAGES[0])))


def _kept(saved: Draft, reason: str) -> Draft:
    note = f"The head starts as it was saved, because {reason}."
    return saved._replace(head=saved.head._replace(notes=[note]))
