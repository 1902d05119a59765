"""A worker that doubts its lease, between recording a tool's start and beginning it."""

import math
import threading

import pytest
import trio

import wakeline
from tests.journal.postgres.rig import eventually
from tests.journal.postgres.test_workers import (
    no_hints,  # noqa: F401
    no_polling,  # noqa: F401
)
from tests.rig import until
from wakeline.testing import ScriptedModel, call


@pytest.mark.usefixtures("no_hints", "no_polling")
@pytest.mark.parametrize("taken", [True, False])
async def test_a_tool_that_waited_for_a_thread_begins_only_if_the_session_is_still_ours(
    url, admin, monkeypatch, taken
):
    monkeypatch.setattr("wakeline_actors.threads.MAX_THREADS", 1)
    free, began = threading.Event(), []

    @wakeline.tool
    def work(name: str) -> None:
        """Work."""
        began.append(name)
        free.wait(30)

    def script(prompt):
        return "Done." if prompt.replies_since_user else call("work", name=prompt.user_text)

    agent = wakeline.Agent("a", model=ScriptedModel(script), tools=[work])
    async with (
        wakeline.open_runtime(agent, journal=f"{url}&lease=600") as sleeper,
        wakeline.open_journal(url) as heir,
    ):
        await sleeper.session("hog").send("hog")
        await eventually(lambda: began)
        await sleeper.session("s").send("charge")
        await until(sleeper.session("s"), "tool_started")
        admin("DELETE FROM workers")
        sleeper.journal._lease._term = -math.inf, -math.inf  # as after a freeze
        assert not taken or await heir.claim("s")
        free.set()
        await sleeper.session("hog").wait()
        with trio.fail_after(30):
            await (sleeper.session("third").run("third") if taken else sleeper.session("s").wait())
    assert began == ["hog", "third" if taken else "charge"]
