"""What the tests of the accounts share: a small agent, a price list and a journal."""

import datetime
from decimal import Decimal

import attrs
import trio

import wakeline
from wakeline.testing import ScriptedModel, call
from wakeline_journal.records import Money

DIALECTS = "anthropic", "chat", "responses"
NOON = datetime.datetime(2026, 3, 1, 12, tzinfo=datetime.UTC).timestamp()
MANUAL = "".join(f"Rule {number:03}: be kind and be brief.\n" for number in range(256))
"""8,192 characters, which the strict provider counts as 2,048 tokens."""
SUMMARY = "## Current work\nLooking things up.\n## Next steps\nGo on."
BRIEFLY = wakeline.Compaction(wakeline.Summarize(tokens=100), tail_steps=3, tail_tokens=0)
PRICES = """
version = "v1"
currency = "USD"

[models.scripted]
input = 3
output = 15
cache_read = 0.3
cache_write = 3.75
cache_write_1h = 6

[[models.scripted.tiers]]
above = 200_000
input = 6
output = 22.5
cache_read = 0.6
cache_write = 7.5
cache_write_1h = 12

[models.spare]
input = 1
output = 2
cache_read = 0.1
"""


def usd(amount):
    return Money(Decimal(amount))


@wakeline.tool(readonly=True)
async def lookup(key: int) -> str:
    """Look up a key."""
    return f"value {key} " * 40


def looking_up(steps):
    """A script that makes this many calls in each run, and summarises when asked to."""

    def script(prompt):
        if "Write a summary" in prompt.last.text:
            return SUMMARY
        done = prompt.replies_since_user
        return call("lookup", key=prompt.replies) if done < steps else "Done."

    return script


def agent(model="Done.", name="clerk", **options):
    """`model` may be just a script."""
    model = model if hasattr(model, "complete") else ScriptedModel(model)
    defaults = {"instructions": MANUAL, "tools": [lookup], "compaction": None, "recall": False}
    return wakeline.Agent(name, model=model, **defaults | options)


def idle_tool(name, description="A tool.", **schema):
    return wakeline.Tool(name, description, {"type": "object", **schema}, lambda **_: "nothing")


def of_kind(kind, records):
    return [record for record in records if record.kind == kind]


@attrs.define
class Office:
    """One journal, on which any number of runtimes open in turn."""

    journal: object
    prices: object

    def open(self, *agents, **options):
        defaults = {"prices": self.prices, "clock": lambda: NOON + trio.current_time()}
        return wakeline.open_runtime(*agents, journal=self.journal, **defaults | options)

    async def run(self, agent, *texts, session="s", **options):
        """The last result."""
        async with self.open(agent, **options) as runtime:
            return [await runtime.session(session).run(text) for text in texts or ["Go."]][-1]

    async def records(self, kind=None, session="s"):
        async with self.open() as runtime:
            records = await runtime.session(session).records()
        return of_kind(kind, records) if kind else records
