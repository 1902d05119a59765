"""An agent that works for as long as a test likes, under a summariser that the test chooses."""

import itertools

import wakeline
from tests.rig import of_kind
from wakeline.testing import Reply, ScriptedModel, call

USELESS = "## Goal\nThings.\n## Current work\nThings.\n## Next steps\nMore things."


def asks_for_summary(prompt):
    return "Write a summary" in prompt.last.text


class Worker:
    """Makes `steps` calls for each message and then answers. Each step takes a second."""

    def __init__(self, window, *, steps=0, result=400, summary=USELESS, **options):
        self.steps, self.result, self.summary = steps, result, summary
        self.sizes, self.asks, self.last = [], [], None
        self._numbers = itertools.count(1)
        self._left = None
        options = {"dialect": "anthropic", "keep_requests": False, **options}
        self.model = ScriptedModel(self._script, window=window, **options)

    def agent(self, **options):
        @wakeline.tool(readonly=True)
        async def read(number: int) -> str:
            """Read a page."""
            return f"page {number}: the code is {number * 7919}. ".ljust(self.result, "x")

        options = {"tools": [read], "limits": wakeline.Limits(steps=None), **options}
        return wakeline.Agent("worker", model=self.model, instructions="Work.", **options)

    def _script(self, prompt):
        if asks_for_summary(prompt):
            self.asks.append(prompt)
            return self.summary(prompt) if callable(self.summary) else self.summary
        self.sizes.append(prompt.tokens)
        self.last = prompt
        self._left = self.steps if self._left is None else self._left
        if self._left:
            self._left -= 1
            return Reply(calls=[call("read", number=next(self._numbers))], reasoning="So.", delay=1)
        self._left = None
        return Reply("Done. " + "y" * self.result, delay=1)


async def compactions(session, *kinds):
    entries, after = [], 0
    kinds = kinds or ("summarized", "dropped")
    while page := await session._journal.select(session.id, kinds, after):
        entries += page
        after = page[-1].record.seq
    return of_kind([entry.record for entry in entries], *kinds)
