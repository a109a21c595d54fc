"""Four workloads under a seeded schedule of faults.

For a long run: python -m tests.faults.run --seed 1 --faults 250
"""

import argparse
import asyncio
import pickle
import random
import re
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress

import aiohttp
import psutil

from tests.faults.checker import violations
from tests.faults.crew.workload import CrewWorkload
from tests.faults.faults import KINDS, Faults
from tests.faults.history import Expired, History, Notice, Strike
from tests.faults.log_workload import LogWorkload
from tests.faults.places_workload import PlacesWorkload
from tests.faults.stage import Stage
from tests.faults.team_workload import TeamWorkload
from tests.support.owners import new_account, new_agent

# However slow the machine, a run ends.
LONGEST_RUN_SECONDS = 3600


async def run(seed, faults):
    history, choices = History(), random.Random(seed)
    async with Stage() as stage, aiohttp.ClientSession(timeout=aiohttp.ClientTimeout()) as http:

        async def agents_of(account):
            return [await new_agent(http, stage.db, each, account) for each in stage.instances]

        account, teams, sessions, crews = [await new_account(stage.db) for _ in range(4)]
        teammates = await agents_of(teams)
        log = LogWorkload(await agents_of(account), history, seed)
        team = TeamWorkload(teammates, stage.folder, history, seed)
        places = PlacesWorkload(
            await agents_of(sessions), stage.db, sessions, stage.folder, history, seed
        )
        for workload in (team, places):
            stage.push_async_callback(workload.close)
            await workload.prepare()
        crew = CrewWorkload(await agents_of(crews), stage, crews, history, seed)
        await (await stage.enter_async_context(crew)).prepare()
        workloads = (log, team, places, crew)
        nemesis = Faults(choices, stage, account, log, team, places)

        async with asyncio.timeout(LONGEST_RUN_SECONDS), asyncio.TaskGroup() as group:
            tasks = [group.create_task(chore) for each in workloads for chore in each.tasks()]
            tasks.append(group.create_task(_weigh(stage.instances, history)))
            while len(history.strikes) < faults:
                for kind in choices.sample(KINDS, len(KINDS)):
                    for workload in workloads:
                        workload.working.set()
                    group.create_task(
                        team.visit(choices.choice(teammates), choices.uniform(0.2, 2))
                    )
                    await asyncio.sleep(choices.uniform(0.2, 1))
                    began = time.monotonic()
                    await getattr(nemesis, kind)()
                    history.strikes.append(Strike(kind, began, time.monotonic()))
                    if choices.random() < 0.15:
                        await asyncio.gather(*(each.lull() for each in workloads))
            await asyncio.gather(*(each.lull() for each in workloads))
            for task in tasks:
                task.cancel()
        for instance in stage.instances:
            errors = re.findall(r"(?m)^(?:\S+ (?:error|critical) |Traceback).*", instance.log)
            history.errors += [line for line in errors if "private PostgreSQL" not in line]
    return history


async def _weigh(instances, history):
    while True:
        for instance in instances:
            with suppress(psutil.NoSuchProcess):
                resident = psutil.Process(instance.process.pid).memory_info().rss
                history.peak_resident_bytes = max(history.peak_resident_bytes, resident)
        await asyncio.sleep(0.2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=250)
    history = asyncio.run(run(**vars(parser.parse_args())))
    struck, crew = Counter(strike.kind for strike in history.strikes), history.crew
    found = list(violations(history))
    expiries = sum(isinstance(entry, Expired) for log in history.readers.values() for entry in log)
    print(f"faults: {struck.total()} {dict(sorted(struck.items()))}")
    print(f"sends: {dict(Counter(send.outcome for send in history.sends))}")
    print(f"readers: {len(history.readers)}, with {expiries} notices of expiry")
    wakes = sum(isinstance(entry, Notice) for log in history.agents.values() for entry in log)
    print(f"team: {len(history.questions)} questions, {wakes} wakes, {len(history.holds)} holds")
    lives, asks = history.lives, sum(bool(send.replies) for send in history.letters)
    print(
        f"sessions: {len(lives)} runs of {len({life.conversation for life in lives})} "
        f"conversations, {len(history.letters)} messages, {asks} asks that were answered, "
        f"{sum(len(life.wakes) for life in lives)} wakes"
    )
    kinds = Counter(letter.kind for letter in crew.letters)
    print(f"crew: {dict(kinds)}, {len(crew.renames)} renames")
    print(
        f"  {sum(letter.is_question for letter in crew.letters)} questions, "
        f"{sum(bool(letter.replies) for letter in crew.letters)} asks that were answered, "
        f"{len(crew.dismissals)} dismissed, {len(crew.meetings)} files, {len(crew.lines)} lines"
    )
    print(f"peak memory of an instance: {history.peak_resident_bytes / 2**20:.0f} MiB")
    print(f"violations: {len(found)}", *found[:20], sep="\n")
    if found:
        with tempfile.NamedTemporaryFile(prefix="chatd-history-", delete=False) as file:
            pickle.dump(history, file)
        print(f"The history is pickled in {file.name}.")
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
