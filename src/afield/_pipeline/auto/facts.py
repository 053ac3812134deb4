"""What a plan is made from. Of the target it knows only how many images there are."""

import statistics
from dataclasses import dataclass
from functools import partial

import numpy as np

from afield._config.config import Config
from afield._encoders.layouts import SMALL_BACKBONES
from afield._errors import UserError
from afield._images.decode import Unreadable, decode, size_of
from afield._images.decoding import Decoding
from afield._images.parallel import attempt_each
from afield._store.dataset import Dataset, sample_rows

_TINY_SIDE, _MEASURED_IMAGES = 48, 64
_TWO_TONES = 7 / 8  # of an image. Digits and sketches have 0.9, and photos on white up to 0.84.


@dataclass(frozen=True)
class Facts:
    side: int  # the shorter one of a typical source image
    are_strokes: bool  # on a plain ground, as characters are. Asked only of tiny images.
    classes: int
    has_sources: bool
    has_target: bool
    has_unlabeled: bool
    open_set: bool
    keeps_head: bool
    from_scratch: bool
    own_backbone: bool
    may_freeze: bool
    may_train: bool
    chooses_mirroring: bool

    @property
    def tiny(self) -> bool:
        return self.side <= _TINY_SIDE


def gather_facts(config: Config, dataset: Dataset) -> Facts:
    paths = [dataset.train[row].path for row in sample_rows(dataset.train, _MEASURED_IMAGES)]
    sides = [min(s) for s in attempt_each(size_of, paths) if not isinstance(s, Unreadable)]
    model, given = config.model, config.given.get("model", {})
    if model.weights and "backbone" not in given:
        raise UserError("model.weights needs the --backbone that those weights belong to.")
    from_scratch = not model.weights and (model.backbone in SMALL_BACKBONES or not model.pretrained)
    # Someone who sets the optimiser expects the backbone to learn.
    wants_training = from_scratch or "optimizer" in config.given or bool(model.last_blocks)
    side = statistics.median_low(sides or [224])
    in_two_tones = partial(_share_in_two_tones, how=model.decoding((32, 32)))
    tones = attempt_each(in_two_tones, paths if side <= _TINY_SIDE else [])
    shares = [own for own in tones if not isinstance(own, Unreadable)]
    return Facts(
        side=side,
        are_strokes=statistics.median(shares or [0]) >= _TWO_TONES,
        classes=len(dataset.classes),
        has_sources=bool(dataset.train),
        has_target=bool(dataset.target),
        has_unlabeled=bool(dataset.target or dataset.unlabeled),
        open_set=config.open_set.enabled,
        keeps_head=config.task.keeps_head,
        from_scratch=from_scratch,
        own_backbone="backbone" in given,
        may_freeze=model.freeze if "freeze" in given else not wants_training,
        may_train=not model.freeze,
        chooses_mirroring="flip" not in config.given.get("augment", {}) and not model.last_blocks,
    )


def _share_in_two_tones(path: str, how: Decoding) -> float:
    """Of its values, those in the darkest or the lightest quarter of their range."""
    values = decode(path, how).astype(float)
    middle = (values.max() + values.min()) / 2
    return float((np.abs(values - middle) > np.ptp(values) / 4).mean())
