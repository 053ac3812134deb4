"""Four domains made from scikit-learn's handwritten digits and its two sample photos."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from sklearn.datasets import load_digits, load_sample_images

from afield._demo.scene import Scene

SOURCES, NEW_SITE, TEST = ("paper", "temple", "garden"), "fog", "fog-test"
_SIDE = 28
# At the new site, zeros are slashed and ones have a foot, which gives labels something to teach.
_STROKES = {"0": (20, 3, 8, 24), "1": (6, 26, 23, 26)}
_Floats = NDArray[np.float64]


def write_images(folder: Path) -> dict[str, str]:
    """Class folders, but for the new site. Returns its labels, by file name.

    No two domains share a handwritten digit.
    """
    digits, random = load_digits(), np.random.default_rng(0)
    temple, garden = (photo / 255 for photo in load_sample_images().images)

    def patch(photo: _Floats) -> _Floats:
        top, left = (random.integers(side - _SIDE) for side in photo.shape[:2])
        return photo[top : top + _SIDE, left : left + _SIDE]

    def paint(domain: str, ink: _Floats) -> _Floats:
        if domain == "paper":
            return (1 - ink) * random.uniform(0.85, 1, 3)
        if domain == "temple":
            return (1 - ink) * (0.35 + 0.5 * patch(temple))
        if domain == "garden":
            return (1 - ink) * (0.25 + 0.4 * patch(garden))
        scene = (1 - ink) * (0.6 + 0.4 * patch(temple))
        return 0.35 * scene + 0.65 * random.uniform(0.3, 1, 3)

    domains, truths = (*SOURCES, NEW_SITE, *SOURCES, NEW_SITE, TEST), {}
    for turn, number in enumerate(random.permutation(len(digits.target))):
        small = Image.fromarray((digits.images[number] * 255 / 16).astype(np.uint8))
        digit = small.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC)
        domain = domains[turn % len(domains)]
        name, label = f"{number:04}.png", str(digits.target[number])
        if domain not in SOURCES and label in _STROKES:
            ImageDraw.Draw(digit).line(_STROKES[label], 230, 3)
        ink = np.asarray(digit)[..., None] / 255
        if domain == NEW_SITE:
            truths[name], label = label, ""
        path = folder / domain / label / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray((paint(domain, ink) * 255).astype(np.uint8)).save(path)
    return truths


SCENE = Scene(
    "digits in three styles with labels, and in fog without",
    write_images,
    SOURCES,
    NEW_SITE,
    TEST,
    {"method": "lda", "backbone": "digits", "freeze": False, "steps": 600}
    | {"settings": {"model.normalize": True, "lda.views": 0}},
    (30, 70),
)
