"""The rules for inboxes, questions and overlaps. Each violation starts with a word for its kind."""

import math
from bisect import bisect_left
from collections import defaultdict
from itertools import islice, takewhile

from chatd.agents.keeper.deliveries import TAKE_SECONDS
from tests.faults.history import RECOVERY_SECONDS, role_of

# News reaches an ask or a keeper within this time, unless a fault holds it up.
LAG_SECONDS = 3
# After these a keeper may not know what it has told, or the server what it was told.
FORGETFUL = ("fill_keepers_disk", "restore_backup", "promote_standby")
# While one of these lasts, a client may be without its server.
OUTAGES = (
    *("kill_instance", "terminate_instance", "crash_postgresql", "crash_backend", "fill_disk"),
    *("restore_backup", "promote_standby", "flip_switch"),
)


def violations(history):
    yield from _inboxes(history)
    yield from _strays(history)
    yield from unheard(history)
    yield from _questions(history)
    yield from _hasty(history)
    yield from _overlaps(history)


def seqs_of(letter):
    return [seq for seq, _, _ in letter.acknowledgements]


def _lasting(history, letters):
    """Each that no rollback was entitled to undo or misdirect: its number, and a role it is for."""
    for letter, seq in history.lasting(letters):
        for role in _surely_for(history, letter):
            yield letter, seq, role


def _surely_for(history, letter):
    lost = (name for name in letter.to if _may_be_forgotten(history, name, letter.ended))
    return letter.audience - set(map(role_of, lost))


def _may_be_forgotten(history, name, at):
    """A session has left it before joining again."""
    return any(
        history.crew.renames[name].replaced < min(at, each.finished + RECOVERY_SECONDS)
        for each in _undoings(history, name)
    )


def _undoings(history, name):
    """Each rollback whose copy may be from before a session took that name."""
    rename = history.crew.renames.get(name)
    return [
        each
        for each in history.rollbacks
        if rename and each.copied < rename.heard and rename.typed < each.finished
    ]


def unheard(history):
    """A lull leaves none."""
    for letter, seq, role in _lasting(history, history.crew.letters):
        if role != "owner" and seq not in history.crew.got[role]:
            yield f"unheard: {role} never got {seq}, sent by {letter.kind}"


def _between(samples, began, ended):
    first = bisect_left(samples, began, key=lambda sample: sample.began)
    return takewhile(lambda sample: sample.ended < ended, islice(samples, first, None))


def _inboxes(history):
    """A message stays in the inbox of each that it is for, until that agent has its text."""
    crew = history.crew
    for letter, seq, role in _lasting(history, crew.letters):
        samples = _between(crew.inboxes[role], letter.ended, crew.got[role].get(seq, math.inf))
        if any(seq not in each.seqs for each in samples):
            yield f"swallowed: {role}'s inbox lacked {seq}, sent by {letter.kind}"


def _strays(history):
    crew = history.crew
    letters = {seq: letter for letter in crew.letters for seq in seqs_of(letter)}
    for role, samples in crew.inboxes.items():
        for seq in letters.keys() & frozenset().union(*(each.seqs for each in samples)):
            letter = letters[seq]
            if role not in letter.audience and not _may_stray(history, letter, role):
                yield f"strayed: {seq}, sent by {letter.kind}, reached {role}"


def _may_stray(history, letter, role):
    """Until a session has taken its name again, that has no project and is not its own."""
    own_names = (name for name in history.crew.renames if role_of(name) == role)
    return letter.is_for_everyone and any(
        each.struck < letter.ended and letter.began < each.finished + RECOVERY_SECONDS
        for name in (letter.sent_as, *own_names)
        for each in _undoings(history, name)
    )


def _questions(history):
    crew = history.crew
    letters = {seq: letter for letter in crew.letters for seq in seqs_of(letter)}
    for seq, role in frozenset().union(*(each.awaiting for each in crew.open_questions)):
        if (letter := letters.get(seq)) and not (letter.is_question and role in letter.audience):
            yield f"unasked: {seq} awaited {role}"
    questions = (each for each in crew.letters if each.is_question)
    for question, seq, role in _lasting(history, questions):
        # A rollback may reopen it, or take its answer away.
        sound_until = min(
            (each.copied for each in history.rollbacks if each.finished > question.began),
            default=math.inf,
        )
        answer = _answer(letters, question, seq, role)
        if answer and question.sender not in _surely_for(history, answer):
            sound_until = min(sound_until, answer.began)
        yield from _open_until_answered(crew, question, seq, role, answer, sound_until)
        if answer and question.awaited is not None and answer.ended < sound_until:
            yield from _ask(history, question, seq, role, answer)


def _answer(letters, question, seq, role):
    """Its reply, or else its next message to the asker. The owner answers only by a reply."""

    def is_answer(letter):
        if letter.parent or role == "owner":
            return letter.parent == question.key
        return question.sender in letter.audience and not letter.is_for_everyone

    later = (each for each in letters if each > seq and letters[each].sender == role)
    return letters.get(min((each for each in later if is_answer(letters[each])), default=None))


def _open_until_answered(crew, question, seq, role, answer, sound_until):
    closing, closed = crew.dismissals.get(seq, (math.inf, math.inf))
    if answer:
        closing, closed = min(closing, answer.began), min(closed, answer.ended)
    # An ask returns long after its question is stored.
    stored = min(question.ended, question.first_got)
    before = _between(crew.open_questions, stored, min(closing, sound_until))
    if any((seq, role) not in sample.awaiting for sample in before):
        yield f"closed: {seq} no longer awaited {role}, who had not answered"
    after = _between(crew.open_questions, closed, min(closed + RECOVERY_SECONDS, sound_until))
    if any((seq, role) in sample.awaiting for sample in after):
        yield f"open: {seq} still awaited {role}, who had answered"


def _ask(history, question, seq, role, answer):
    """An ask that could have had its answer has it."""
    if answer.key in (reply.key for reply in question.replies):
        return
    if (due := answer.ended + LAG_SECONDS) < question.ended:
        is_cut_off = False
        # One that awaits others too fetches its answers only as it ends.
        if len(question.audience) > 1:
            due, ran_out = question.ended, question.began + question.timeout_seconds
            is_cut_off = history.has_struck(["cut_database"], ran_out, question.ended)
        # One fault may keep the database away from then until the ask's end.
        if not (is_cut_off or history.has_lasted(OUTAGES, due, question.ended)):
            yield f"missed: the ask of {seq} ended without {role}'s answer, which was stored"
    elif role not in question.awaited and answer.answers == question.key:
        got = history.crew.got[role].get(seq, math.inf)
        # A reminder that an outage has held up for so long waits for the end of another turn.
        is_put_off = question.ended > got + TAKE_SECONDS
        # The terminal that had the question has ended, and the next one is briefed on it.
        has_closed = any(got < at < question.ended for at in history.crew.closings[role])
        # A terminal that opens beside a watcher's run ends the ask with its own first turn.
        if not (is_put_off or has_closed or role in question.got_unhooked):
            yield f"abandoned: the ask of {seq} gave {role} up, who then answered"


def _hasty(history):
    """Only a fault, or another message for its sender, ends an ask that still awaits someone."""
    letters = history.crew.letters
    for ask in letters:
        if not ask.awaited or ask.ended >= ask.began + ask.timeout_seconds:
            continue
        own = {reply.key for reply in ask.replies}
        others = (each for each in letters if ask.sender in each.audience and each.key not in own)
        is_cut_short = any(each.began < ask.ended and ask.began < each.ended for each in others)
        if not (is_cut_short or history.has_struck(OUTAGES, ask.began, ask.ended)):
            yield f"hasty: the ask {ask.key} ended early, still awaiting {sorted(ask.awaited)}"


def _overlaps(history):
    """One that lasts is told, once. None that has ended is."""
    times = defaultdict(list)
    for role, path, at in history.crew.lines:
        times[path].append((role, at))
    for meeting in history.crew.meetings:
        told, about = times[meeting.path], f"{meeting.path} ({meeting.kind})"
        for role in meeting.must_hear - {role for role, _ in told}:
            yield f"untold: {role} never heard of {about}"
        for number, (role, at) in enumerate(told):
            is_rewound = history.may_be_undone(meeting.began, at)
            is_delayed = history.has_struck(["stall_listener"], at - RECOVERY_SECONDS, at)
            # Without its server, a keeper goes by what it last heard.
            is_delayed |= history.has_lasted(OUTAGES, meeting.ended + LAG_SECONDS, at)
            may_repeat = history.has_struck(FORGETFUL, meeting.began, at)
            if role not in meeting.may_hear:
                if not (is_rewound and meeting.kind == "taken_back"):
                    yield f"alarmed: {role} heard of {about}"
            elif at > meeting.ended + LAG_SECONDS and not (is_rewound or is_delayed):
                yield f"late: {role} heard of {about} after it had ended"
            elif role in dict(told[:number]) and not may_repeat:
                yield f"retold: {role} heard of {about} again"
