"""Seven real sessions in two projects, under a seeded schedule of disturbances."""

import argparse
import asyncio
import signal
import sys

from tests.clients.day.gauges import measure
from tests.clients.day.history import Sample
from tests.clients.day.judge import FEWEST_SAMPLES, SERVER_WARM_UP, violations
from tests.clients.day.report import report
from tests.clients.day.scenes import Scenes
from tests.clients.day.schedule import ROUNDS_IN_A_CYCLE, rounds
from tests.clients.day.seats import new_seats
from tests.clients.day.stage import Stage

# However slow the machine, a run ends this long after it should have.
OVERTIME_SECONDS = 900
# A run that has gone this wrong has nothing more to show.
MOST_ERRORS = 5


async def run(minutes, seed, pause, give_up, verbose):
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    async with Stage(verbose, give_up) as stage:
        try:
            async with asyncio.timeout(minutes * 60 + OVERTIME_SECONDS):
                await stage.set_up(new_seats())
                async with asyncio.TaskGroup() as group:
                    routes = map(stage.route, stage.machine.models.values())
                    plays = (actor.play() for actor in stage.actors)
                    models = [group.create_task(each) for each in (*routes, *plays)]
                    await stage.open_seats()
                    await _play(stage, rounds(seed, len(stage.actors)), minutes * 60, pause)
                    for model in models:
                        model.cancel()
        except TimeoutError:
            stage.history.errors.append("the run did not end in time")
        except asyncio.CancelledError:
            stage.history.errors.append("the run was stopped")
        stage.history.errors += stage.logged_errors()
    return stage.history


async def _play(stage, schedule, seconds, pause):
    """The first cycle is the warm-up. Restarts end halfway, so that a server has time to leak."""
    history, began, calm_rounds = stage.history, stage.now(), 0
    for number, round_ in enumerate(schedule, 1):
        is_warm, elapsed = number > ROUNDS_IN_A_CYCLE, stage.now() - began
        has_samples = calm_rounds >= SERVER_WARM_UP + FEWEST_SAMPLES
        if (elapsed > seconds and has_samples) or len(history.errors) >= MOST_ERRORS:
            return
        if is_warm and elapsed > seconds / 2:
            if round_.cues[0].scene == "restart":
                continue
            round_, calm_rounds = round_._replace(restart=None), calm_rounds + 1
        scenes = [cue.scene for cue in round_.cues]
        print(f"{stage.now():7.1f} round:", *scenes, round_.restart or "", file=sys.stderr)
        await _play_round(stage, round_)
        await asyncio.sleep(pause)
        if is_warm:
            await _sample(stage)


async def _sample(stage):
    history, server = stage.history, stage.server
    values = await asyncio.to_thread(measure, stage.machine, server, stage.data_folder)
    stage.log("measures", str(values))
    conversations = history.played["clear"] + history.played["background"]
    history.samples.append(Sample(server.process.pid, values, conversations))


async def _play_round(stage, round_):
    restarted = asyncio.Event()
    parts = zip(stage.actors, round_.cues, strict=True)
    scenes = [Scenes(stage, actor, cue, restarted) for actor, cue in parts]

    async def restart():
        if round_.cues[0].scene == "restart":
            await asyncio.gather(*(scene.is_ready.wait() for scene in scenes))
        await asyncio.sleep(round_.restart_after)
        await stage.restart(round_.restart)
        restarted.set()

    async with asyncio.TaskGroup() as group:
        for scene in scenes:
            group.create_task(scene.play())
        if round_.restart:
            group.create_task(restart())


def main():
    parser = argparse.ArgumentParser(prog="scripts/test-day", description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--pause", type=float, default=15, help="seconds of quiet after a round")
    parser.add_argument("--give-up", action="store_true", help="models repeat no failed read")
    parser.add_argument("--verbose", action="store_true", help="show each message and request")
    history = asyncio.run(run(**vars(parser.parse_args())))
    found = list(violations(history))
    print(*report(history, found), sep="\n")
    sys.exit(bool(found))


if __name__ == "__main__":
    main()
