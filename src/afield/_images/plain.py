"""Images of one plain colour, as a covered lens or a failed capture gives them."""

import io
import itertools

import numpy as np
from PIL import Image

from afield._images.decode import Pixels, decode
from afield._images.decoding import Decoding

_CORNERS = list(itertools.product((0, 255), repeat=3))
_MOST_NOISE = 6  # levels of 255


def plain_image(number: int, how: Decoding) -> Pixels:
    """Always the same for one number. In turn they are clean, noisy, and noisy JPEGs."""
    random, (turn, kind) = np.random.default_rng(number), divmod(number, 3)
    colour = random.uniform(-30, 285, 1 if turn % 3 == 2 else 3).clip(0, 255)
    colour = np.broadcast_to(_CORNERS[turn] if turn < len(_CORNERS) else colour, 3)
    # Shrinking a larger image leaves little of its noise, and enlarging a smaller one smears it.
    sides = np.array(how.size) * random.choice((0.3, 1, 1, 1.4))
    if how.pad:
        sides[random.integers(2)] *= random.choice((1, 0.75, 0.56))
    shape = (*np.ceil(sides).astype(int), random.choice((1, 3)))
    strength = _MOST_NOISE * random.uniform(0.15, 1) ** 2 if kind else 0
    values = colour + strength * random.standard_normal(shape, np.float32)
    image = Image.fromarray(values.round().clip(0, 255).astype(np.uint8))
    if kind < 2:
        return decode(image, how)
    image.save(content := io.BytesIO(), "JPEG", quality=int(random.integers(50, 96)))
    return decode(content.getvalue(), how)
