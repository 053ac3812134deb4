"""The page that a new one would replace. It may hold all that is left of some pictures."""

import html
import re
from pathlib import Path

from afield._errors import UserError

_PICTURE = re.compile(r'<img data-image="(\w+)" src="(data:image/jpeg;base64,[\w+/=]+)"')
_GONE = re.compile(r'<div class="gone soft" data-image="(\w+)">([^<]*) is gone or changed</div>')
_FROM_A_FILE = re.compile(r"<h2>(Training|Why it [\w ]+|Inside \w+)</h2>")


def no_worse_than(earlier: Path, page: str) -> str:
    """The page, with the earlier one's copies of images that are gone. It may lose nothing."""
    try:
        before = earlier.read_text("utf-8", errors="replace")
    except OSError:
        return page
    kept = dict(_PICTURE.findall(before))

    def restored(gone: re.Match[str]) -> str:
        digest, name = gone.groups()
        found = f'<img data-image="{digest}" src="{kept.get(digest)}" alt="{name}">'
        return found if digest in kept else gone[0]

    page = _GONE.sub(restored, page)
    if (gone := _GONE.search(page)) and page.count("<img") < before.count("<img"):
        cause = f"images such as {html.unescape(gone[2])} have moved or changed. Put them back"
    elif lost := _parts(before) - _parts(page):
        cause = f"the file behind its part '{min(lost)}' is missing from the run. Put it back"
    else:
        return page
    raise UserError(
        f"{earlier} is left as it is, because a new one would show less: {cause}, or delete that"
        " report to get one without."
    )


def _parts(page: str) -> set[str]:
    return {re.sub("^Why it .*", "Why it erred", title) for title in _FROM_A_FILE.findall(page)}
