"""`chatd watch`, with a command that notes each notice."""

import secrets

from tests.support.processes import eventually

RECORDER = 'printf "%s|%s\\n" "$2" "$(cat)" >> "$1"'


class Watch:
    """The process, and what its command has been told: its argument, a bar, and its stdin."""

    def __init__(self, shell):
        self._shell = shell
        self._file = shell.home / f"notices-{secrets.token_hex(4)}"
        self._file.touch()

    async def start(self, name, *flags, script=RECORDER, **options):
        command = ["sh", "-c", script, "sh", self._file, "$HOME; {notice}"]
        self.process = await self._shell.start(
            "watch", "--session", name, *flags, "--", *command, **options
        )
        return self

    @property
    def notices(self):
        return self._file.read_text().splitlines()

    async def notice(self, number):
        """Wait for the first, second or later notice."""
        await eventually(lambda: len(self.notices) >= number)
        return self.notices[number - 1]
