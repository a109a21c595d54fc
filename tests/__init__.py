"""The tests run real chatd processes against real PostgreSQL. Speed belongs in bench/.

To shorten a timer, name its constant:

    serve(timers={"chatd.chat.waiting.rooms.POLL_SECONDS": 0.5})

The shared servers run with the safety poll off, so that it cannot cover for a broken notification.
A test's own server is forked from a process that has already imported the libraries, and
`serve(forks=None)` starts one as a user would.

Installs run in a scratch home, and never reach the real systemd or launchd:
support/service_manager.py stands in for those, and support/mac/ for macOS.
"""

import pytest

pytest.register_assert_rewrite("tests.support")
