"""The ways to train that auto considers, the most trusted first."""

from dataclasses import dataclass, replace

from afield._config.config import Config
from afield._config.recipes import Tables, merged
from afield._pipeline.auto.facts import Facts
from afield._settings import PHOTO_BACKBONE, TEXT_BACKBONE, ModelConfig

_TINY_UPSCALED = 112
_MOST_PROBED_CLASSES = 100  # beyond which its cross-validation would outlast the rest of a run
_LEAD_IN_DOMAIN, _LEAD_OVER_ADAPTED = 0.06, 0.1


@dataclass(frozen=True)
class Candidate:
    title: str
    method: str
    tables: Tables
    # Where the sources can only be tested on themselves, what it must win by. Such a test
    # cannot see what a candidate gives up in robustness. None: it cannot be judged that way.
    lead_in_domain: float | None = _LEAD_IN_DOMAIN
    most_steps: int | None = None  # set where steps are fitted to the budget
    passes: float = 3  # a step's cost, in forward passes of its labelled rows
    fit_seconds: float = 0  # of a head, with its cross-validation


def candidates_for(facts: Facts) -> list[Candidate]:
    if not facts.has_sources:
        model = {} if facts.own_backbone else {"backbone": TEXT_BACKBONE}
        return [Candidate("the class names alone", "zeroshot", {"model": model}, fit_seconds=5)]
    if not facts.keeps_head:
        if not facts.may_train:
            return [Candidate("a neck that embeds frozen features", "erm", {})]
        return [Candidate("an embedding trained on the identities", "erm", {}, most_steps=2000)]
    if not facts.may_train:
        return _frozen(facts)
    if facts.tiny and (facts.from_scratch or not facts.own_backbone):
        # However small the pictures, pretrained features carry over far better. Characters are the
        # exception: a backbone made for photos hardly tells them apart, and a small network can.
        frozen = _frozen(facts) if facts.may_freeze else []
        return [*_small(facts), *frozen] if facts.are_strokes else [*frozen, *_small(facts)]
    if not facts.may_freeze:
        return _trained(facts)
    frozen = _frozen(facts)
    return frozen if facts.open_set and facts.has_target else [*frozen, *_trained(facts)]


def with_text(first: Candidate, others: list[Candidate]) -> list[Candidate]:
    """The frozen heads on both backbones, and then each backbone alone, whose features are free."""
    both = _on(f"{PHOTO_BACKBONE}+{TEXT_BACKBONE}", first)
    if first.method != "lda":  # a trial cannot score unknown classes
        return [both]
    alone = [
        replace(text_alone(first), title=f"the same on {TEXT_BACKBONE} alone"),
        replace(first, title=f"the same on {PHOTO_BACKBONE} alone"),
    ]
    backbone = both.tables["model"]["backbone"]
    return [both, *alone, *(own if own.most_steps else _on(backbone, own) for own in others)]


def text_alone(candidate: Candidate) -> Candidate:
    """With no augmentations, which would each cost a pass of the larger backbone."""
    views: Tables = {"lda": {"views": 0}} if candidate.method == "lda" else {}
    return _on(TEXT_BACKBONE, replace(candidate, tables=merged(candidate.tables, views)))


def _on(backbone: str, candidate: Candidate) -> Candidate:
    return replace(candidate, tables=merged(candidate.tables, {"model": {"backbone": backbone}}))


def likely_model(config: Config) -> ModelConfig:
    """The backbone that a plan for these options starts from, unless the images are tiny."""
    model = config.model
    stays = "backbone" in config.given.get("model", {}) or not model.pretrained
    photos = model.model_copy(update={"backbone": PHOTO_BACKBONE})
    return model if stays or not config.task.keeps_head else photos


def _lead(facts: Facts) -> float:
    """What a head gains by adapting to a target does not show on the sources either."""
    return _LEAD_OVER_ADAPTED if facts.has_target and facts.may_freeze else _LEAD_IN_DOMAIN


def _frozen(facts: Facts) -> list[Candidate]:
    model: dict[str, object] = {"freeze": True}
    if not facts.own_backbone:
        model |= {"backbone": PHOTO_BACKBONE} | (
            {"image_size": _TINY_UPSCALED} if facts.tiny else {}
        )
    tables: Tables = {"model": model}
    if facts.open_set and facts.has_target:
        title = "class means on frozen features, with what lies far from them called unknown"
        return [Candidate(title, "prototypes", tables, fit_seconds=0.5)]
    moved = ", adapted to the target" if facts.has_target else ""
    title = f"a discriminant on frozen features{moved}"
    first = Candidate(title, "lda", tables, _lead(facts), fit_seconds=0.5)
    # On real shifts it trails the adapted head by far more than any validation score could make up.
    lead = None if facts.has_target else _LEAD_IN_DOMAIN
    seconds = 2 + facts.classes / 6
    probe = Candidate("logistic regression on them", "probe", tables, lead, fit_seconds=seconds)
    return [first, probe] if facts.classes <= _MOST_PROBED_CLASSES else [first]


def _trained(facts: Facts) -> list[Candidate]:
    tables: Tables = {"model": {"freeze": False}, "train": {"average": "ema"}}
    if facts.from_scratch:
        plain = Candidate("training from random weights", "erm", tables, most_steps=3000)
    else:
        if not facts.own_backbone:
            tables["model"]["backbone"] = PHOTO_BACKBONE
        tables["optimizer"] = {"head_first": 0.2, "warmup": 0.05}
        title = "fitting the head, then fine-tuning with averaged weights"
        plain = Candidate(title, "erm", tables, _lead(facts), most_steps=1000)
    found = [
        plain,
        replace(plain, title="the same with MixStyle", method="mixstyle", lead_in_domain=None),
    ]
    if facts.has_unlabeled and not facts.open_set:
        title, method = "the same with FixMatch and MixStyle", "fixmatch+mixstyle"
        found.append(replace(plain, title=title, method=method, passes=11))
    if facts.chooses_mirroring:  # which would teach that left is right
        unmirrored = merged(tables, {"augment": {"flip": False}})
        found.append(replace(plain, title="the same with no mirrored images", tables=unmirrored))
    return found


def _small(facts: Facts) -> list[Candidate]:
    tables: Tables = {
        "optimizer": {"lr": 1e-3, "head_lr_factor": 1.0},
        "augment": {"flip": False, "zoom": 1.0, "scale": 0.2, "shift": 0.05},
        "dann": {"hidden": 100, "warmup": 0.1, "smoothness": 0.0, "lr_factor": 1.0},
    }
    if not facts.own_backbone:
        tables["model"] = {"backbone": "digits"}
    adapts = facts.has_target and not facts.open_set
    recoloured = Candidate(
        "a small network from random weights, on recoloured images"
        + (", aligned with the target" if adapts else ""),
        "dann" if adapts else "erm",
        merged(tables, {"augment": {"color": 0.4, "invert": 0.5}}),
        most_steps=6000,
        passes=6 if adapts else 3,
    )
    title = "a small network from random weights, on the images' own colours"
    return [recoloured, replace(recoloured, title=title, tables=tables)]
