"""The SQL functions and views as they are today, one file a subject. Edit them in place.

They are applied after the migrations, in the same transaction. A change needs a migration too, if
only one that records the new `digest()`, since migrations alone say which schema is the newer.
"""

import hashlib
from importlib.resources import files

# Each may use what those before it define.
SUBJECTS = (
    *("access", "numbering", "sessions", "reading", "inbox", "naming"),
    *("questions", "sending", "overlaps", "claims", "alerts"),
)


def script() -> str:
    return "\n".join(files(__name__).joinpath(f"{each}.sql").read_text() for each in SUBJECTS)


def digest() -> str:
    return hashlib.sha256(script().encode()).hexdigest()[:16]
