"""A name for an agent that has none."""

import random
from itertools import chain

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
    for name in chain([chosen], numbered(chosen)):
        if await access.fetch("SELECT WHERE state_of($1, $2) = 'unknown'", name):
            break
    return name
