"""The doctor calls a client connected exactly where the real one runs chatd's hooks."""

import pytest

from tests.clients.machine import CHATD
from tests.clients.programs import PROGRAMS, Gemini
from tests.support.processes import finish
from tests.support.switches import CASES

# The clients take managed settings only from the machine's own folders.
POSSIBLE = {name: case for name, case in CASES.items() if "managed" not in name}


@pytest.mark.parametrize("case", POSSIBLE.values(), ids=POSSIBLE)
async def test_the_doctor_agrees_with_the_client(connect, machine, case):
    [program] = [program for program in PROGRAMS if program.name == case.client]
    await connect(program)
    await machine.run("git", "init")
    case.set_up(machine.home)
    options = {"folder": case.folder, **(case.variables or {})}
    doctor = await finish(await machine.start(CHATD, "doctor", **options))
    client = await machine.headless(program, **options)
    if program is Gemini and ("trust" in str(case.cause) or "MODE" in str(case.cause)):
        # With no terminal, it does not even start in a folder that it does not trust.
        assert b"trust" in (await client.process.communicate())[1]
        has_hooks = False
    else:
        (request := await client.request()).say()
        has_hooks = "your session_name" in request.whole_text
        await client.ends()
    assert (has_hooks, doctor.status) == (not case.cause, bool(case.cause)), doctor.out
