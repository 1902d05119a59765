"""When events wait to share a wake-up, and when they must not. The clock stands still."""

import contextlib
import subprocess
import sys

import attrs
import pytest
import trio
import trio.testing

from tests.runtime.providers.histories import request
from tests.runtime.providers.loopback import END, STREAM_HEAD, chunk
from tests.runtime.providers.streams import chat, delta, sse
from wakeline.providers import model
from wakeline.testing import Reply, serve_provider


class Call:
    """One call, whose server sends what the test tells it to."""

    def __init__(self):
        self.heard, self.is_done = [], False

    async def call(self, made, is_watched):
        asked = attrs.evolve(request(made.target), is_watched=lambda: is_watched)
        await made.complete(asked, self.heard.append)
        self.is_done = True

    async def say(self, **fields):
        await self.send(chunk(sse(delta(**fields))))

    async def send(self, data):
        await self.stream.send_all(data)
        await settle()


async def settle():
    await trio.testing.wait_all_tasks_blocked(0.005)


@pytest.fixture
def open_replies(either, mock_clock):
    @contextlib.asynccontextmanager
    async def opening(count, is_watched=True):
        made, replies = model("openai-chat:m", base_url=either.url), []
        async with trio.open_nursery() as nursery:
            for _ in range(count):
                asked = trio.Semaphore(0)

                async def tell(asked=asked):
                    asked.release()

                either.will(STREAM_HEAD, tell, trio.sleep_forever)
                nursery.start_soon((reply := Call()).call, made, is_watched)
                await asked.acquire()
                reply.stream = either.stream
                replies.append(reply)
            yield replies
            nursery.cancel_scope.cancel()

    return opening


async def make_busy(replies, clock):
    for reply in replies:
        await reply.say(content="First")
    for reply in replies:  # these show that they flow, after which a batch waits
        await reply.say(content="")
        clock.jump(0.02)
    clock.jump(0.045)
    await settle()
    await replies[0].say(content="")


async def test_no_event_of_a_stream_alone_waits(open_replies):
    async with open_replies(1) as [reply]:
        for word in "abcd":
            await reply.say(content=word)
        assert reply.heard == list("abcd")


async def test_among_many_streams_later_text_and_the_end_wait_under_50_ms(open_replies, mock_clock):
    async with open_replies(6) as replies:
        await make_busy(replies, mock_clock)
        for word in "abc":
            await replies[1].say(content=word)
        await replies[2].send(chunk(chat(delta(content="."))) + END)
        assert (replies[1].heard, replies[2].is_done) == (["First"], False)
        mock_clock.jump(0.049)
        await settle()
        assert (replies[1].heard, replies[2].is_done) == (["First", "abc"], True)


async def test_a_first_token_never_waits_even_after_reasoning(open_replies, mock_clock):
    async with open_replies(6) as [late, *others]:
        await make_busy(others, mock_clock)
        for _ in range(8):
            await late.say(reasoning_content="Hm.")
        await late.say(content="First")
        assert late.heard == ["First"]


async def test_reasoning_that_nobody_watches_is_batched(open_replies, mock_clock):
    async with open_replies(6, is_watched=False) as [late, *others]:
        await make_busy(others, mock_clock)
        for _ in range(8):
            await late.say(reasoning_content="Hm.")
        await late.say(content="First")
        assert late.heard == []
        mock_clock.jump(0.049)
        await settle()
        assert late.heard == ["First"]


async def test_streams_that_are_silent_make_nothing_wait(open_replies, mock_clock):
    async with open_replies(6) as replies:
        await make_busy(replies, mock_clock)
        for _ in range(2):  # one batch for what is left, and one that finds nothing
            mock_clock.jump(1)
            await settle()
        for word in "abc":
            await replies[1].say(content=word)
        assert replies[1].heard == ["First", "a", "b", "c"]


async def test_a_first_token_does_not_wait_for_a_follower_who_came_late(open_replies, mock_clock):
    async with open_replies(6, is_watched=False) as [late, *others]:
        await make_busy(others, mock_clock)
        await late.say(role="assistant")
        await late.say(content="First")
        assert late.heard == ["First"]


async def test_a_batch_takes_all_that_has_come_however_much(open_replies, mock_clock):
    async with open_replies(6) as replies:
        await make_busy(replies, mock_clock)
        for _ in range(100):
            await replies[1].stream.send_all(chunk(sse(delta(content="."))))
        await settle()
        mock_clock.jump(0.049)
        await settle()
        assert "".join(replies[1].heard) == "First" + "." * 100


_FORKS = """
import os, sys, warnings, wakeline

warnings.simplefilter("ignore")
agent = wakeline.Agent(
    "a",
    model=wakeline.model("openai-chat:m", base_url=sys.argv[1], window=100_000),
    retry=wakeline.Retry(attempts=1),
)
with wakeline.open_blocking_runtime(agent, journal=sys.argv[2]) as runtime:
    for event in (stream := runtime.session("parent").stream("hi")):
        if event.kind == "model_called":
            if not (child := os.fork()):
                with wakeline.open_blocking_runtime(agent, journal=sys.argv[2]) as own:
                    print(own.session("child").run("hi").text)
                sys.exit()
            assert os.waitpid(child, 0)[1] == 0
    print(stream.result.text, runtime.session("parent").run("again").text)
"""


def test_a_child_that_is_forked_in_mid_call_makes_its_own_and_spoils_none(tmp_path):
    with serve_provider(lambda prompt: Reply("ok", delay=0.3)) as provider:
        command = [sys.executable, "-c", _FORKS, provider.url, tmp_path / "journal.db"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.stdout.split(), done.stderr) == (["ok"] * 3, "")
