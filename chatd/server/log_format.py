"""Logging: one line an event on stderr, and never an exception's text."""

import logging
import os
import time
import traceback
from pathlib import Path

SYSLOG_PRIORITY = {logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3, logging.CRITICAL: 2}


class OneLine(logging.Formatter):
    """Gives an exception's type and place only, since its text can hold a body or a token."""

    def __init__(self, journal: bool) -> None:
        super().__init__()
        self._journal = journal

    def format(self, record: logging.LogRecord) -> str:
        text = record.getMessage()
        if record.exc_info and record.exc_info[1]:
            error = record.exc_info[1]
            frames = traceback.extract_tb(error.__traceback__)
            places = " < ".join(f"{Path(f.filename).name}:{f.lineno}" for f in reversed(frames))
            # asyncio's later lines print the failed task, with the exception's text in it.
            text = f"{text.splitlines()[0]}: {type(error).__name__} at {places}"
        text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
        if self._journal:
            return f"<{SYSLOG_PRIORITY.get(record.levelno, 7)}>{text}"
        moment = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(record.created))
        return f"{moment} {record.levelname.lower()} {text}"


def configure() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(OneLine(journal=_stderr_is_journal()))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("chatd").setLevel(logging.INFO)


def _stderr_is_journal() -> bool:
    stream = os.fstat(2)
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"
