"""What one session goes through in a round.

Only the disturbance itself is typed. Each scene waits for its messages before it sends more, and
the run before it types more, so that nothing rescues a session unnoticed.
"""

import asyncio
from contextlib import nullcontext

from tests.clients.day.stage import patiently
from tests.clients.dialects import Call

# Longer than the pause after three failed turns. Shorter than a reminder, which would cover for a
# wake that was lost.
TELL_SECONDS = 120
# A client that has taken Esc hangs up within this time.
ESCAPE_SECONDS = 15
DIALOG = r"Yes, |Allow once"
WITH_KEYS = ("clear", "escape", "escape_a_wake", "dialog")


class Scenes:
    def __init__(self, stage, actor, cue, restarted):
        self._stage, self._actor, self._seat = stage, actor, actor.seat
        self._cue, self._restarted = cue, restarted
        # Set once the server may be stopped.
        self.is_ready = asyncio.Event()

    @property
    def _terminal(self):
        return self._seat.terminal

    async def play(self):
        """Whatever the scene, a plain message must get through afterwards."""
        scene, history = self._cue.scene, self._stage.history
        try:
            async with self._seat.at_keyboard() if scene in WITH_KEYS else nullcontext():
                await getattr(self, scene)()
            await self._until_told()
            await self._send()
            await self._until_told()
            await self._stage.until_idle(self._actor)
            history.played[scene] += 1
        except (AssertionError, TimeoutError) as error:
            shown = await self._terminal.screen() if self._terminal else ""
            lines = [" ".join(line.split()) for line in shown.split("\n")]
            screen = "\n".join([f"  | {line}" for line in lines if len(line) > 1][-15:])
            history.errors.append(f"{scene} failed in {self._actor.name}: {error!r}\n{screen}")
            self._stage.log(history.errors[-1])
        finally:
            self._actor.is_refusing = False
            self.is_ready.set()

    async def post(self):
        await self._send("the owner")

    async def ask(self):
        """Its model asks another's, which replies."""
        actors = self._stage.actors
        peer = actors[(actors.index(self._actor) + self._cue.peer) % len(actors)]
        message = self._stage.new_message("a script", self._actor, "ask")
        self._actor.questions[message.mark] = peer
        await self._stage.send(message)
        await self._until_told(*actors)

    async def question(self):
        """Its model ends the turn without an answer, and gives one when it is reminded."""
        stage, actor = self._stage, self._actor
        message = stage.new_message("a script", actor, "question")
        message.is_question = True
        await stage.send(message)
        await self._until_told()

        async def is_answered():
            return not await stage.is_owed_by(actor)

        assert await patiently(is_answered), "the question stayed open"

    async def background(self):
        """It comes back to a terminal's own process, if it has left that, and then moves."""
        stage, seat = self._stage, self._seat
        if seat.is_job:
            await seat.stop()
            await stage.until_gone(self._actor)
            await self._send(is_held=True)
            await seat.resume()
            await self._until_told()
            await stage.until_idle(self._actor)
        await seat.to_background()
        await self._send()
        await self._until_told()
        await seat.to_screen()

    async def restart(self):
        """Half of the time, no second message comes to bring the first along."""
        await self._send(is_held=True)
        self.is_ready.set()
        await self._restarted.wait()
        if self._cue.seconds < 15:
            await self._send(is_held=True)

    async def clear(self):
        """Half of the time, the message comes as soon as the screen is empty."""
        await self._terminal.clear("Done after")
        self._actor.clears += 1
        await asyncio.sleep(max(0, self._cue.seconds - 15) / 2)
        await self._send()
        await self._until_told()

    async def escape(self):
        """After a tool call, since some clients would otherwise put the prompt back as a draft."""
        actor = self._actor
        request = await self._prompt()
        call = Call(*actor.program.ordinary_call(self._terminal.folder / "notes.txt"))

        async def work():
            actor.answer(request, call)

        await self._interrupt(await actor.take(work()))

    async def escape_a_wake(self):
        """What Esc cut off is told with the next message, or else at the reminder."""
        await self._interrupt(await self._actor.take(self._send(is_held=True)))
        await self._send()

    async def dialog(self):
        self._actor.answer(await self._prompt(), Call(*self._actor.program.needs_permission))
        await self._terminal.shows(DIALOG)
        await self._send(is_held=True)
        await asyncio.sleep(self._cue.seconds)
        made = self._terminal.folder / "made"
        assert not made.exists(), "a wake answered the dialog"
        await self._terminal.press("Enter")
        assert await patiently(made.exists), "the tool did not run"
        made.unlink()

    async def errors(self):
        actor, refusals = self._actor, self._actor.refusals
        actor.is_refusing = True
        await self._send(is_held=True)
        assert await patiently(lambda: actor.refusals > refusals), "no request came"
        await asyncio.sleep(self._cue.seconds)
        actor.is_refusing = False

    async def _prompt(self):
        """Each differs, so that an earlier one on the screen is not taken for it."""
        return await self._actor.take(self._terminal.type(f"Do job {self._stage.now():.0f}."))

    async def _interrupt(self, request):
        """A busy client can miss the keys. Only a request that is still open gets them again."""

        async def has_ended():
            for _ in range(self._actor.program.escapes):
                await self._terminal.press("Escape")
                await asyncio.sleep(0.2)
            return await patiently(lambda: request.is_abandoned, ESCAPE_SECONDS)

        try:
            # Some clients take no Esc until they have drawn the turn.
            await asyncio.sleep(2)
            assert await patiently(has_ended), "Esc did not end the request"
        finally:
            self._actor.answer(request, None)

    async def _send(self, sender="a script", is_held=False):
        stage = self._stage
        await stage.send(stage.new_message(sender, self._actor, self._cue.scene, is_held))

    async def _until_told(self, *actors):
        stage = self._stage
        got = {actor.name: actor.got for actor in actors or [self._actor]}

        def are_told():
            messages = stage.history.messages.values()
            untold = [m for m in messages if m.to in got and m.mark not in got[m.to]]
            for message in untold:
                message.due = min(message.due, stage.now() + TELL_SECONDS)
            return all(message.due < stage.now() for message in untold)

        # A message, the question that it brings about and the reply each have their own time.
        await patiently(are_told, 3 * TELL_SECONDS)
