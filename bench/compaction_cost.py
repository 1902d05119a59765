"""What a recorded pi session costs under each compaction policy.

    python -m bench.compaction_cost SESSION.jsonl

The recorded replies and results are played at their recorded times through real sessions, against
the strict provider's Anthropic cache. The agent's behaviour is held fixed, so this measures cost
and says nothing about how well the task would have gone.
"""

import copy
import functools
import json
import sys
import tempfile
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path

import trio
from trio.testing import MockClock

import wakeline
from wakeline import AssistantMessage
from wakeline.importers.pi import read_pi_session
from wakeline.importers.turns import ReplyTurn, ResultTurn, UserTurn
from wakeline.testing import Prompt, Reply, ScriptedCall, ScriptedModel
from wakeline_journal.sqlite.database import SqliteDatabase
from wakeline_journal.storage.journal import open_sql_journal

WINDOW = 200_000
PRICES = """
version = "Claude Sonnet 4.5"
currency = "USD"
models.sonnet = { input = 3, output = 15, cache_read = 0.3, cache_write = 3.75 }
"""
SUMMARY_TOKENS = 3000
SUMMARY_SECONDS = 60


@dataclass
class Step:
    asked: float
    answered: float
    reply: Reply
    said: list[str]
    """The user's messages since the step before."""
    results: list[str] = field(default_factory=list)


@dataclass
class Recording:
    steps: list[Step]
    chars_per_token: float
    """Makes the last request as many tokens as the provider counted."""


@dataclass
class Bill:
    cost: Decimal
    summaries: int
    largest: int


def read_session(rows: list[dict]) -> Recording:
    """Replies that were aborted before they had any content are left out, as they cost nothing."""
    _, conversation = read_pi_session(enumerate(rows, 1))
    steps, said, chars, ratio, before = [], [], 0, 4.0, 0.0
    for turn in conversation.turns:
        match turn:
            case UserTurn():
                said.append(text := turn.text)
            case ResultTurn():
                steps[-1].results.append(text := turn.output.text)
            case ReplyTurn() if turn.parts:
                reply = AssistantMessage(0, turn.parts)
                if turn.spent.usage and turn.spent.usage.input:
                    ratio = chars / turn.spent.usage.input
                made = [] if turn.broke_off else reply.calls
                calls = [ScriptedCall(each.name, each.arguments) for each in made]
                steps.append(Step(before, turn.time, Reply(reply.text, calls), said))
                text, said = reply.text + "".join(each.name + each.arguments for each in calls), []
            case _:
                text = ""
        chars, before = chars + len(text), turn.time or before
    return Recording(steps, ratio)


class Player:
    def __init__(self, recording: Recording) -> None:
        self.steps, self.played, self.largest = recording.steps, 0, 0
        self.ratio = recording.chars_per_token
        self.shift = trio.current_time() - self.steps[0].asked
        self.session: wakeline.Session

    async def reply(self, prompt: Prompt) -> Reply:
        if "Write a summary" in prompt.last.text:
            text = "## Current work\nSome.\n## Next steps\n"
            return Reply(text.ljust(int(SUMMARY_TOKENS * self.ratio), "x"), delay=SUMMARY_SECONDS)
        step, self.largest = self.steps[self.played], max(self.largest, prompt.tokens)
        self.played += 1
        delay = max(0, step.answered + self.shift - trio.current_time())
        return Reply(step.reply.text, step.reply.calls, delay=delay)

    async def result(self, **arguments: object) -> str:
        results = self.steps[self.played - 1].results
        text = results.pop(0) if results else ""
        if not results and self.played < len(self.steps):
            await self.say("next_step")
        return text

    async def say(self, lane: str) -> None:
        step = self.steps[self.played]
        await trio.sleep_until(step.asked + self.shift)
        if step.said or lane == "next_turn":
            await self.session.send("\n".join(step.said) or "Go on.", lane)


async def _inline(work, *args, **options):
    """The virtual clock would race ahead of a thread."""
    return work(*args)


async def cost_of(recording: Recording, policy: wakeline.Compaction | None, folder: Path) -> Bill:
    folder.mkdir()
    (folder / "prices.toml").write_text(PRICES)
    player = Player(copy.deepcopy(recording))
    model = ScriptedModel(
        player.reply,
        name="sonnet",
        dialect="anthropic",
        window=WINDOW,
        chars_per_token=recording.chars_per_token,
        keep_requests=False,
    )
    names = sorted({each.name for step in recording.steps for each in step.reply.calls})
    agent = wakeline.Agent(
        "pi",
        model=model,
        tools=[wakeline.Tool(name, name, {"type": "object"}, player.result) for name in names],
        compaction=policy,
        result_cap=WINDOW,
        limits=wakeline.Limits(steps=None, repeats=None),
    )
    connect = functools.partial(SqliteDatabase, folder / "journal.db")
    options = {"prices": folder / "prices.toml", "clock": trio.current_time, "grace": 100}
    async with open_sql_journal(connect, _inline) as journal:
        async with wakeline.open_runtime(agent, journal=journal, **options) as runtime:
            player.session = runtime.session("pi")
            while player.played < len(player.steps):
                await player.say("next_turn")
                await player.session.wait()
        tally = (await journal.info("pi")).overview.tally
    assert not (tally.partial or model.refusals)
    return Bill(tally.cost, tally.attempts - len(player.steps), player.largest)


async def main(path: str) -> None:
    lines = (await trio.Path(path).read_bytes()).splitlines()
    recording = read_session([json.loads(line) for line in lines])
    policies = {
        "compaction=None": None,
        "the default": wakeline.Compaction(),
        'when="cheapest"': wakeline.Compaction(when="cheapest"),
    }
    print(f"{len(recording.steps)} replies, {recording.chars_per_token:.2f} characters a token\n")
    print("| Policy | Cost | Against none | Summaries | Largest request |\n|---|---|---|---|---|")
    bills: list[Bill] = []
    with tempfile.TemporaryDirectory() as folder:
        for name, policy in policies.items():
            bills.append(bill := await cost_of(recording, policy, Path(folder, str(len(bills)))))
            ratio = f"1/{bills[0].cost / bill.cost:.2f}"
            print(f"| {name} | ${bill.cost:.2f} | {ratio} | {bill.summaries} | {bill.largest:,} |")


if __name__ == "__main__":
    trio.run(main, sys.argv[1], clock=MockClock(autojump_threshold=0))
