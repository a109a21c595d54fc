"""The two addresses of each page. Nothing here does I/O.

The public one, such as `/settings`, is what people see and share. It leads to `/login`, whose
script sends a signed-in browser on to the same address under its sign-in's secret home,
`/in/KEY/settings`. Only there is the page served.
"""

import re
from urllib.parse import urlencode

# The start of each signed-in route.
HOME = "/in/{key:[0-9a-f]{32}}"
# Where a sign-in may lead: one of the pages, with any query in visible ASCII.
PAGE = re.compile(r"/(settings|device|oauth/authorize)?(\?[!-~]*)?")
# In the query of a page whose form was sent after its sign-in had ended.
UNSAVED = "unsaved"


def home(key: str) -> str:
    return f"/in/{key}"


def page_of(path: str) -> str:
    """The page that a route belongs to: `/in/KEY/settings/revoke` gives `/settings`."""
    path = re.sub(r"^/in/\w+", "", path)
    if path.startswith("/settings/"):
        return "/settings"
    return "/" if path.startswith(("/owner/", "/logout")) else path


def link(path: str, **query: object) -> str:
    given = urlencode({name: value for name, value in query.items() if value}, errors="replace")
    return f"{path}{'&' if '?' in path else '?'}{given}" if given else path
