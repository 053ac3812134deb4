"""What a collection's images are like before they become square 8-bit RGB."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median

from afield._data.decode import Form, Unreadable, form_of
from afield._data.depth import Span, common_span
from afield._data.parallel import attempt_each
from afield._errors import first_few

_MOST_OPENED, _SEVERE_STRETCH, _FAINT = 300, 2.5, 0.1


def forms_of(paths: Sequence[str]) -> dict[str, Form]:
    """Of an even sample."""
    sample = paths[:: max(-(-len(paths) // _MOST_OPENED), 1)]
    found = zip(sample, attempt_each(form_of, sample), strict=True)
    return {path: form for path, form in found if not isinstance(form, Unreadable)}


def value_range_of(forms: dict[str, Form]) -> Span | None:
    """None unless some images are 16-bit or float."""
    spans = [form.span for form in forms.values() if form.span]
    return common_span(spans) if spans else None


def form_notes(forms: dict[str, Form], is_stretched: bool) -> list[str]:
    by_note = defaultdict(list)
    for path, form in forms.items():
        if form.note:
            by_note[form.note].append(path)
    notes = [f"{first_few(paths, 2)}: {note}." for note, paths in by_note.items()]
    aspect = median(form.aspect for form in forms.values()) if forms else 1
    if is_stretched and aspect >= _SEVERE_STRETCH:
        notes.append(
            f"A typical image is {aspect:.1f} times as long as it is wide, and is stretched to a"
            " square. To keep its shape, pass --set model.pad=true, or give --image-size HxW."
        )
    return notes


def other_range(forms: dict[str, Form], saved: Span | None, place: str) -> list[str]:
    """A note, if these images would come out mostly black or white on the model's scale."""
    if not saved or not (spans := [form.span for form in forms.values() if form.span]):
        return []
    low, high = median(span[0] for span in spans), median(span[1] for span in spans)
    inside = min(high, saved[1]) - max(low, saved[0])
    if inside >= 0.9 * (high - low) and inside >= _FAINT * (saved[1] - saved[0]):
        return []
    return [
        f"The values in {place} run from about {low:g} to {high:g}, and the model reads"
        f" {saved[0]:g} as black and {saved[1]:g} as white. Bring the images to that scale."
    ]
