"""The order of the acts."""

from wakeline.demo import crash, upkeep
from wakeline.demo.stage import Stage

ACTS = crash.kill, crash.resume, crash.count, upkeep.miss, upkeep.compact


async def perform(stage: Stage) -> None:
    for number, act in enumerate(ACTS, 1):
        stage.announce(f"{number}. {act.__doc__}")
        await act(stage)
