"""Augmentations of an image, which show a head what may change without changing the class.

None is a crop, which may cut off the very defect that makes the class.
"""

from typing import Literal, get_args

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from afield._images.decode import Pixels
from afield._seeds import derive_seed

Change = Literal["turn", "colour", "blur"]
CHANGES: tuple[Change, ...] = get_args(Change)
_PROBABILITIES = (0.5, 0.6, 0.3)
_GREY_SHARE, _MOST_HUE = 0.3, 0.1
VERSION = 2  # in the keys of their cached features


def changes_in(digest: str, number: int) -> tuple[Change, ...]:
    """What that augmentation of that image does to it: one change or more."""
    random = np.random.default_rng(derive_seed("changes", digest, number))
    while not (drawn := random.random(len(CHANGES)) < _PROBABILITIES).any():
        pass
    return tuple(change for change, made in zip(CHANGES, drawn, strict=True) if made)


def augmented(pixels: Pixels, digest: str, number: int) -> Pixels:
    """The content and the number alone decide it, so that its features can be cached."""
    random = np.random.default_rng(derive_seed("view", digest, number))
    image = original = Image.fromarray(pixels)
    for change in changes_in(digest, number):
        image = _MAKERS[change](image, random)
        image = image.resize(original.size, Image.Resampling.BILINEAR)
    return np.asarray(image)


def _turned(image: Image.Image, random: np.random.Generator) -> Image.Image:
    """Any of the seven ways to turn and mirror a square."""
    return image.transpose(Image.Transpose(int(random.integers(len(Image.Transpose)))))


def _recoloured(image: Image.Image, random: np.random.Generator) -> Image.Image:
    for quality in (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color):
        image = quality(image).enhance(random.uniform(0.6, 1.4))
    if random.random() < _GREY_SHARE:
        return image.convert("L").convert("RGB")
    hue, *rest = image.convert("HSV").split()
    step = round(256 * random.uniform(-_MOST_HUE, _MOST_HUE))
    return Image.merge("HSV", [hue.point(lambda own: (own + step) % 256), *rest]).convert("RGB")


def _blurred(image: Image.Image, random: np.random.Generator) -> Image.Image:
    return image.filter(ImageFilter.GaussianBlur(min(image.size) * random.uniform(0.003, 0.015)))


_MAKERS = {"turn": _turned, "colour": _recoloured, "blur": _blurred}
