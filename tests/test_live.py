"""Whole sessions against a real model: the command line in each dialect, and a long chat.

Set WAKELINE_LIVE_URL to a server that speaks all three, such as llama.cpp's, with the model
`smollm2` or the one in WAKELINE_LIVE_MODEL.
"""

import contextlib
import os
import signal

import pytest

import wakeline
from tests.runtime.cli.driver import Cli, until
from tests.runtime.cli.samples import records

URL = os.environ.get("WAKELINE_LIVE_URL")
NAME = os.environ.get("WAKELINE_LIVE_MODEL", "smollm2")
TASK = "What is the weather in Paris?"
AGENT = """
name = "forecaster"
tools = ["weather.py:get_weather"]
recall = false
model = { temperature = 0, max_tokens = 200 }
limits = { steps = 4 }
"""
TOOL = '''
import pathlib
import trio
import wakeline

@wakeline.tool(readonly={readonly})
async def get_weather(city: str) -> str:
    """Get the current weather in a city."""
    with open("calls", "a") as calls:
        print(city, file=calls)
    if pathlib.Path("hang").exists():
        await trio.sleep_forever()
    return "It is 17 degrees and foggy."
'''

pytestmark = pytest.mark.skipif(not URL, reason="WAKELINE_LIVE_URL names no server")


@pytest.fixture
def cli(tmp_path):
    with contextlib.ExitStack() as stack:
        yield Cli(tmp_path, stack)


@pytest.fixture(params=["openai-chat", "openai", "anthropic"])
def flags(request, cli):
    cli.write("agent.toml", AGENT)
    return "--agent", "agent.toml", "--model", f"{request.param}:{NAME}", "--base-url", URL


def calls(cli):
    file = cli.folder / "calls"
    return file.read_text().splitlines() if file.exists() else []


def test_the_model_calls_a_tool_and_answers_from_its_result(cli, flags):
    cli.write("weather.py", TOOL.format(readonly=True))
    assert "17" in cli("run", TASK, *flags).out
    assert calls(cli) == ["Paris"]


def test_a_run_killed_during_the_tool_finishes_and_does_not_repeat_it(cli, flags):
    cli.write("weather.py", TOOL.format(readonly=False))
    cli.write("hang", "")
    process = cli.start("run", TASK, "--session", "s", *flags)
    until(lambda: calls(cli) or process.poll() is not None)
    process.kill()
    assert process.wait() == -signal.SIGKILL
    [waiting] = cli("resume", "s", "--json", *flags, code=3).json
    [item] = waiting["pending"]
    cli("resolve", "s", item["id"], "applied", "--result", "It is 23 degrees and sunny.")
    assert "23" in cli("resume", "s", *flags).out
    assert calls(cli) == ["Paris"]
    assert len(records(cli, "s", "tool_started")) == 1


@pytest.mark.timeout(1200)
async def test_a_chat_of_thirty_turns_outlasts_a_small_window(open_with):
    model = wakeline.model(f"llamacpp:{NAME}", base_url=URL, temperature=0, max_tokens=400)
    async with open_with(wakeline.Agent("chat", model=model, recall=False)) as runtime:
        session = runtime.session()
        for turn in range(30):
            text = (
                f"Fact {turn}: " + f"the lamp in room {turn} is green. " * 12 + "Say only: noted."
            )
            assert (await session.run(text)).outcome == "completed"
        kinds = {record.kind for record in await session.records()}
    assert kinds & {"summarized", "dropped"}
