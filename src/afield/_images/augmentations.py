"""Augmentations of an image, which show a head what may change without changing the class."""

from typing import Literal, get_args

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter

from afield._images.decode import Pixels
from afield._seeds import derive_seed

Change = Literal["crop", "turn", "colour", "blur"]
CHANGES: tuple[Change, ...] = get_args(Change)
_PROBABILITIES = (0.7, 0.5, 0.6, 0.3)
_SMALLEST_AREA, _GREY_SHARE, _MOST_HUE = 0.3, 0.3, 0.1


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


def _cropped(image: Image.Image, random: np.random.Generator) -> Image.Image:
    area, aspect = random.uniform(_SMALLEST_AREA, 1), (4 / 3) ** random.uniform(-1, 1)
    sides = np.sqrt([area * aspect, area / aspect]).clip(max=1) * image.size
    left, top = random.random(2) * (image.size - sides)
    return image.crop((left, top, left + sides[0], top + sides[1]))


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


_MAKERS = {"crop": _cropped, "turn": _turned, "colour": _recoloured, "blur": _blurred}
