"""Calls and connections are freed as they end, without the cycle collector."""

import contextlib
import gc

import pytest

from tests.runtime.providers.loopback import HANG_UP, STREAM_HEAD, ask, plain, streamed
from tests.runtime.providers.streams import saying
from wakeline.providers import model
from wakeline_actors.model.protocol import ModelError

REPLY = streamed(saying("chat", "Hi"))


@contextlib.contextmanager
def no_cycles():
    gc.disable()
    gc.freeze()  # what is there already is not looked at
    gc.set_debug(gc.DEBUG_SAVEALL)
    try:
        yield
        gc.collect()
        assert [type(it) for it in gc.garbage] == []
    finally:
        gc.set_debug(0)
        gc.garbage.clear()
        gc.unfreeze()
        gc.enable()


@pytest.mark.parametrize("body", [None, b"x" * 100_000], ids=["small", "large"])
@pytest.mark.parametrize(
    "script",
    [[REPLY], [REPLY + REPLY], [plain(429)], [STREAM_HEAD, HANG_UP]],
    ids=["whole", "a second response", "refused", "broken"],
)
async def test_calls_and_closed_connections_leave_no_cycle(either, script, body):
    made = model("openai-chat:m", base_url=either.url)

    async def call_twice_and_close():
        for _ in range(2):
            either.will(*script)
            with contextlib.suppress(ModelError):
                await ask(made, body=body)
        await made.aclose()

    await call_twice_and_close()  # imports leave cycles
    with no_cycles():
        await call_twice_and_close()
