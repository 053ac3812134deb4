"""The templates of the pages."""

import jinja2

from afield._report import wording

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("afield._report"),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_TEMPLATES.filters.update(percent=wording.percent, span=wording.span, counting=wording.counting)


def render(template: str, **values: object) -> str:
    return _TEMPLATES.get_template(template).render(values)
