"""Drawing names in scripts that matplotlib's own font lacks, such as Chinese."""

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

NOTE = "Boxes stand for letters that no installed font has. The tables have the full names."


def make_legible(figure: Figure) -> None:
    """Use installed fonts where they have the letters, and otherwise add a note."""
    texts = figure.findobj(Text)
    missing = {ord(letter) for text in texts for letter in text.get_text() if not letter.isascii()}
    usual = font_manager.findfont(font_manager.FontProperties())
    families = []
    for path in dict.fromkeys([usual, *(font.fname for font in font_manager.fontManager.ttflist)]):
        if not missing:
            break
        try:
            font = font_manager.get_font(path)
        except (OSError, RuntimeError):  # matplotlib's list can name a font that is gone
            continue
        drawn = missing & font.get_charmap().keys()
        # The Last Resort font has a box for every letter.
        if drawn and not font.family_name.startswith("Last Resort"):
            families.append(font.family_name)
            missing -= drawn
    for text in texts:
        text.set_fontfamily([*text.get_fontfamily(), *families])
    if missing:
        figure.supxlabel(NOTE, fontsize="small")
