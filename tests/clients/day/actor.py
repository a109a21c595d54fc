"""A session's model, which does as chatd tells it. It keeps no request once it has answered."""

import asyncio
import re
from collections import deque

from chatd.agents.events import PAGE_LEAD
from chatd.client.waking import NOTICE_LEAD
from tests.clients.day.history import Exchange
from tests.clients.dialects import Call
from tests.clients.model import PATIENCE_SECONDS

MARK = re.compile(r"note-\d+")
DONE = re.compile(r"Done after (\d+)")
GREETING = re.compile(r"in the chat with other agents is (\S+)\.")
NOTICE = re.compile(rf"{NOTICE_LEAD} \d+ unread .*? after_seq=(\d+)")
REMINDER = re.compile(rf"{NOTICE_LEAD} not answered #(\d+)")
OVERLAP = re.compile(rf"{NOTICE_LEAD} (changed|uncommitted edits)")
FAILURE = re.compile(r'Check that chatd is running|Try it again|{"error":')
# Claude Code asks for this beside a conversation whose user has looked away.
RECAP = "The user stepped away and is coming back."
RETRY_SECONDS = 2


class Actor:
    def __init__(self, stage, seat):
        self.name, self.seat, self.program = seat.name, seat, seat.program
        self.requests = asyncio.Queue()
        self._stage, self._history = stage, stage.history
        self._history.names[self.name] = set()
        self.is_refusing = False
        self.refusals = 0
        # The marks of the messages that it has got.
        self.got = set()
        # It ends each turn with this number, which so shows what conversation a request is from.
        self.clears = 0
        # By a message's mark: the actor to ask when that comes, or the one to reply to.
        self.questions, self.replies = {}, {}
        # The calls that it has yet to make, and the one whose result comes next.
        self._calls, self._last_call = deque(), None
        self._taker = None

    async def play(self):
        while True:
            request = await self.requests.get()
            if RECAP in request.text:
                request.say("A recap.")
            elif self._taker and not self._taker.done():
                self._taker.set_result(request)
            elif self.is_refusing:
                self.refusals += 1
                self.answer(request, None)
            else:
                if self._last_call and FAILURE.search(request.text):
                    await self._try_again()
                self._hear(request, is_answered=not request.is_abandoned)
                request.answer.set_result(self._next_step(request))

    async def take(self, cause):
        """Return the request that `cause` brings about, unanswered."""
        self._taker = taker = asyncio.get_running_loop().create_future()
        try:
            await cause
            return await asyncio.wait_for(taker, PATIENCE_SECONDS)
        finally:
            taker.cancel()

    def answer(self, request, answer):
        """None is an error."""
        self._hear(request, is_answered=answer is not None and not request.is_abandoned)
        request.answer.set_result(answer)

    def _hear(self, request, is_answered):
        text = request.whole_text
        marks = frozenset(MARK.findall(text)) - self.got
        is_cleared = any(int(clears) < self.clears for clears in DONE.findall(text))
        exchange = Exchange(
            *(self.name, self._stage.now(), is_answered, marks),
            is_telling=bool(NOTICE.search(request.text)) or PAGE_LEAD in request.text,
            is_cleared=is_cleared,
            is_reminder=bool(REMINDER.search(request.text)),
            is_overlap=bool(OVERLAP.search(request.text)),
            client=self.program.name,
            clears=self.clears,
        )
        self._history.exchanges.append(exchange)
        self._history.names[self.name].update(GREETING.findall(text))
        self._stage.log(
            self.name, "answers" if is_answered else "fails", *marks, request.text[-300:]
        )
        if is_answered:
            self.got |= marks
            for mark in sorted(marks):
                self._plan(mark, text)

    def _plan(self, mark, text):
        if peer := self.questions.pop(mark, None):
            # From the other project, a bare `api` would be refused as ambiguous.
            place = peer.seat.folder
            is_near = place.parent == self.seat.folder.parent
            to = peer.name if is_near else f"{place.parent.name}/{place.name}"
            peer.replies[self._write(peer, to=[to])] = self
        if peer := self.replies.pop(mark, None):
            seq = re.search(rf'{{"seq":(\d+)[^{{}}]*{mark}\b', text)[1]
            self._write(peer, reply_to=int(seq))

    def _write(self, peer, **address):
        mark = self._stage.new_message("a model", peer, "ask").mark
        self._calls.append(self._call("send_message", body=mark, idempotency_key=mark, **address))
        return mark

    async def _try_again(self):
        """A model that gives up on a read is told again only at the reminder."""
        if self._stage.gives_up and "after_seq" in self._last_call.arguments:
            return
        self._history.limits["a model repeated a call that had failed in a restart"] += 1
        self._calls.appendleft(self._last_call)
        await asyncio.sleep(RETRY_SECONDS)

    def _next_step(self, request):
        if cursors := NOTICE.findall(request.text):
            cursor = min(map(int, cursors))
            self._calls.append(self._call("read_messages", for_me=True, after_seq=cursor))
        if owed := REMINDER.search(request.text):
            self._calls.append(self._call("send_message", body="At last.", reply_to=int(owed[1])))
        self._last_call = self._calls.popleft() if self._calls else None
        return self._last_call or f"Done after {self.clears}."

    def _call(self, tool, **arguments):
        return Call(self.program.tool.format(tool), {"session_name": self.name, **arguments})
