"""What is going on in an account: its topics, sessions, claims, open questions and overlaps."""

from dataclasses import dataclass

from chatd.chat.access import Access
from chatd.chat.claims import holding
from chatd.chat.claims.holding import Claim
from chatd.chat.inbox.questions import Question, oldest
from chatd.chat.messages.topics import Topic, topics
from chatd.chat.overlaps.listing import Overlap, overlaps
from chatd.chat.sessions.overview import Session, sessions
from chatd.common.formats import Json


@dataclass(frozen=True)
class Overview:
    latest_seq: int
    topics: list[Topic]
    sessions: list[Session]
    claims: list[Claim]
    questions: list[Question]
    overlaps: list[Overlap]

    def lists(self) -> dict[str, list[Json]]:
        return {
            "topics": [vars(topic) for topic in self.topics],
            "sessions": [session.as_dict() for session in self.sessions],
            "claims": [claim.as_dict() for claim in self.claims],
            "questions": [question.as_dict() for question in self.questions],
            "overlaps": [vars(overlap) for overlap in self.overlaps],
        }


async def overview(access: Access) -> Overview:
    return Overview(
        access.latest_seq,
        await topics(access),
        await sessions(access),
        await holding.listed(access),
        await oldest(access),
        await overlaps(access),
    )
