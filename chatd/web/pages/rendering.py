"""The templates. Everything put into one is escaped."""

import jinja2

from chatd.chat.model import MAX_COUNT
from chatd.common.formats import timestamp
from chatd.common.paths import safe_path
from chatd.web.pages import hits, markdown
from chatd.web.pages.addresses import link


def count(number: int) -> str:
    """Counts of messages stop at a limit, so that one means at least as many."""
    return f"{number}+" if number >= MAX_COUNT else str(number)


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("chatd.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {
    "capped": count,
    "mark": hits.mark,
    "markdown": markdown.draw,
    "safe_path": safe_path,
    "timestamp": timestamp,
}
_templates.globals |= {"link": link}


def render(template: str, **values: object) -> str:
    return _templates.get_template(template).render(values)
