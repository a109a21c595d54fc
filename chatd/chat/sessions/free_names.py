"""A name for an agent that has none."""

import random

from chatd.chat.access import Access
from chatd.chat.sessions.naming import numbered

QUALITIES = (
    "amber bold brisk calm clear coral crisp deft eager fair fleet frank glad hazel ivory jade "
    "keen lively lucid mellow merry noble olive plucky quiet rapid ruby sage silver steady tidy"
)
ANIMALS = (
    "badger beaver bison crane dingo dolphin egret falcon ferret finch gecko heron ibis koala lark "
    "lemur lynx marten moose newt orca otter owl panda puffin quail raven seal stoat tapir wren yak"
)


async def free_name(access: Access) -> str:
    """A short, random, readable name that nobody has."""
    chosen = f"{random.choice(QUALITIES.split())}-{random.choice(ANIMALS.split())}"
    rows = await access.fetch(
        """
        SELECT name_key FROM (
            SELECT account_id, name_key FROM readers
            UNION ALL SELECT account_id, name_key FROM attendance
            UNION ALL SELECT account_id, name_key FROM given_names
        ) AS known WHERE account_id = $1 AND name_key >= $2 AND name_key < $2 || '.'
        """,
        chosen,
    )
    taken = {row["name_key"] for row in rows}
    return next(name for name in numbered(chosen) if name not in taken)
