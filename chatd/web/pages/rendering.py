"""The templates. Everything put into one is escaped."""

import re
from collections.abc import Iterator

import jinja2

from chatd.common.formats import timestamp
from chatd.web.pages.addresses import link

FENCE = re.compile(r" {0,3}(`{3,})([^`]*)")


def blocks(body: str) -> Iterator[tuple[bool, str]]:
    """Split a body into prose and fenced code. Each block comes with whether it is code."""
    fence = ""
    lines: list[str] = []
    for line in re.split(r"\r\n|\r|\n", body):
        mark = FENCE.fullmatch(line)
        if mark and (not fence or (mark[1].startswith(fence) and not mark[2].strip())):
            if text := "\n".join(lines).strip("\n"):
                yield bool(fence), text
            fence, lines = "" if fence else mark[1], []
        else:
            lines.append(line)
    if text := "\n".join(lines).strip("\n"):
        yield bool(fence), text


_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("chatd.web"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_templates.filters |= {"blocks": blocks, "timestamp": timestamp}
_templates.globals |= {"link": link}


def render(template: str, **values: object) -> str:
    return _templates.get_template(template).render(values)
