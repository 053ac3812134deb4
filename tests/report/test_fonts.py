import io
import warnings

import pytest
from matplotlib import font_manager
from matplotlib.figure import Figure

from afield._bench.fonts import NOTE, make_legible


@pytest.fixture
def figure_of(monkeypatch):
    """With only the fonts that matplotlib brings, of which none has Chinese."""
    own = [font for font in font_manager.fontManager.ttflist if "mpl-data" in font.fname]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", own)

    def draw(name):
        figure = Figure((2, 2))
        figure.subplots().set_yticks([0], [name])
        make_legible(figure)
        return figure

    return draw


@pytest.mark.parametrize("name", ["café", "の"])
def test_a_name_is_drawn_in_a_font_that_has_its_letters(figure_of, name):
    figure = figure_of(name)  # of matplotlib's fonts, only STIX has that Japanese letter
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        figure.savefig(io.BytesIO())
    assert not figure.get_supxlabel()


def test_letters_that_no_font_has_get_a_note(figure_of):
    assert figure_of("猫").get_supxlabel() == NOTE
