"""Every head by name, with advice on when to pick it."""

from afield._heads.base import Head
from afield._heads.lda import Lda
from afield._heads.probe import Probe
from afield._heads.prototypes import Prototypes
from afield._heads.ridge import Ridge
from afield._heads.zero_shot import ZeroShot

HEADS: dict[str, tuple[type[Head], str]] = {
    "lda": (Lda, "Photos, scans and drawings. Fits a head in seconds, and adapts it to a target."),
    "prototypes": (Prototypes, "As lda, where the target also holds classes that no source has."),
    "probe": (Probe, "Logistic regression on frozen features. The baseline that a head must beat."),
    "ridge": (Ridge, "Tags and numbers. Least squares on frozen features, in seconds."),
    "zeroshot": (
        ZeroShot,
        "No labelled images, and classes whose everyday names say what they look like.",
    ),
}
