import base64
import io
import re
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from afield._report.pictures import heat_address
from afield._report.render import _TEMPLATES


@pytest.mark.parametrize("ground", ["black", "white", "grey", "orange"])
def test_heat_shows_without_colour_on_any_ground_and_hides_nothing_else(ground):
    down, across = np.mgrid[:28, :28]
    heat = np.exp(-(np.square(down - 7) + np.square(across - 20)) / 20, dtype=np.float32)
    veil = Image.open(io.BytesIO(base64.b64decode(heat_address(heat).partition(",")[2])))
    image = Image.new("RGBA", veil.size, ground)
    laid = Image.alpha_composite(image, veil.convert("RGBA"))
    change = np.abs(np.asarray(laid.convert("L"), int) - np.asarray(image.convert("L")))
    half = len(change) // 2
    assert (change[:half, half:] > 120).mean() > 0.01
    assert not change[half:].any() and not change[:, :half].any()


@pytest.mark.parametrize("are_mistakes", [False, True])
def test_the_sentences_above_the_maps_are_spaced(are_mistakes):
    source = _TEMPLATES.loader.get_source(_TEMPLATES, "classification/report/reasons.html")[0]
    cases = [SimpleNamespace(heat="map", nearest=["tile"])]
    text = _TEMPLATES.from_string(source.partition('<div class="cases">')[0]).render(
        reasons=SimpleNamespace(are_mistakes=are_mistakes, role="target", cases=cases),
        metrics=SimpleNamespace(scored={}),
    )
    assert "second picture" in text and not re.search(r"[a-z][.,:][A-Za-z]", text)
