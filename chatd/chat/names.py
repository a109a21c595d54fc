"""Which session names, projects and topics are valid. Nothing here does I/O."""

import re
import unicodedata

from chatd.chat.arguments import Arguments, check_length, check_line, quoted
from chatd.common.names import OWNER_NAME, bare, fold, name_key
from chatd.common.paths import project_at
from chatd.errors import InvalidArgument

# For topics, session names and idempotency keys.
MAX_NAME_LENGTH = 100
# More than this is no longer addressing anyone in particular.
MAX_RECIPIENTS = 20
# Longer than any entry of `to`, and short enough for a row of an index.
FOLDER_KEY_LENGTH = 400
# Of a project that is given as a URL or a folder.
MAX_LOCATION_LENGTH = 1000

DEFAULT_TOPIC = "general"
TOPIC = re.compile(r"[a-z0-9][a-z0-9._/-]{0,99}")
URL = re.compile(r"[\w+]+://|[^/:]*[@.][^/:]*:.*/|.*\.git/?$")
# Letters and symbols by category, which draw nothing.
BLANK_LETTERS = re.compile("[\u115f\u1160\u2800]")


def is_reserved(name: str) -> bool:
    """Whether a name is blank or the owner's, once case, width and invisible characters go."""
    if not name.isascii():
        name = unicodedata.normalize("NFKC", name)
        name = "".join(c for c in name if unicodedata.category(c) not in ("Cf", "Mn"))
        name = BLANK_LETTERS.sub("", name)
    return name_key(name) in ("", OWNER_NAME)


def optional_session_name(arguments: Arguments) -> str | None:
    name = arguments.line("session_name", MAX_NAME_LENGTH)
    if name is not None and is_reserved(name):
        raise InvalidArgument(
            f"session_name {quoted(name)} is blank or reserved for the account's owner. "
            "Choose another name."
        )
    return name


def required_session_name(arguments: Arguments, *, or_owner: bool = False) -> str:
    if or_owner and name_key(arguments.text("session_name") or "") == OWNER_NAME:
        return OWNER_NAME
    name = optional_session_name(arguments)
    if name is None:
        raise InvalidArgument("session_name is required. Choose a name that no other agent has.")
    return name


def read_recipients(arguments: Arguments) -> tuple[str, ...]:
    """The names in `to`, each once, without padding or a leading @."""
    found: dict[str, str] = {}
    for entry in arguments.texts("to", most=MAX_RECIPIENTS, skip_empty=False):
        name = check_line("An entry of to", bare(entry), MAX_NAME_LENGTH)
        if not name_key(name):
            raise InvalidArgument("An entry of to is blank. Give session names, or leave to out.")
        found.setdefault(name_key(name), name)
    return tuple(found.values())


def read_project(arguments: Arguments, *, may_be_folder: bool = False) -> str | None:
    """A remote's URL means its project."""
    project = (arguments.line("project", MAX_LOCATION_LENGTH) or "").strip()
    if URL.match(project):
        return project_at(project)
    longest = MAX_LOCATION_LENGTH if may_be_folder and project.startswith("/") else MAX_NAME_LENGTH
    return unicodedata.normalize("NFC", check_length("project", project, longest)) or None


def folder_key(path: str) -> str:
    """How a session's folder is stored, so that an index finds it by its end."""
    return fold(path)[::-1][:FOLDER_KEY_LENGTH]


def check_topic(topic: str, argument: str = "topic") -> str:
    if not TOPIC.fullmatch(topic):
        letters = unicodedata.normalize("NFKD", topic[: 2 * MAX_NAME_LENGTH].casefold())
        plain = "".join(c for c in letters if not unicodedata.combining(c))
        suggestion = re.sub(r"[^a-z0-9._/-]+", "-", plain).strip("._/-")[:MAX_NAME_LENGTH]
        raise InvalidArgument(
            f"{argument} {quoted(topic)} is not valid: use up to {MAX_NAME_LENGTH} of a-z, 0-9 "
            f"and ._/-, starting with a letter or digit. Try '{suggestion or DEFAULT_TOPIC}'."
        )
    return topic
