"""The order of the acts."""

from wakeline.cli.demo import crash
from wakeline.cli.demo import long_sessions
from wakeline.cli.demo.scratch import Stage

ACTS = crash.kill, crash.resume, crash.count, long_sessions.miss, long_sessions.compact


async def perform(stage: Stage) -> None:
    for number, act in enumerate(ACTS, 1):
        stage.announce(f"{number}. {act.__doc__}")
        await act(stage)
