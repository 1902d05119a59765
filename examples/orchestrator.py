"""A lead that has subagents read a folder side by side, under one budget.

WAKELINE_MODEL=anthropic:claude-sonnet-5-5 python examples/orchestrator.py "How is this tested?"

If it is interrupted, the same command rejoins the same subagents.
"""

import hashlib
import os
import sys
from pathlib import Path

import trio

import wakeline

MODEL = os.environ["WAKELINE_MODEL"]

reader = wakeline.Agent(
    "reader",
    model=MODEL,
    description="Answers one narrow question by reading files.",
    instructions="Answer from the files, briefly, and name the files that you used.",
    tools=[tool for tool in wakeline.workspace_tools(".") if tool.readonly],
)
lead = wakeline.Agent(
    "lead",
    model=MODEL,
    instructions="Split the question, ask several readers at once, and join their answers.",
    tools=[reader],
    limits=wakeline.Limits(tokens=500_000, children=8),
)


async def main(question: str) -> None:
    name = hashlib.sha256(f"{Path.cwd()} {question}".encode()).hexdigest()[:16]
    async with wakeline.open_runtime(lead) as runtime:
        result = await runtime.session(f"question-{name}").run(question, id="question")
        readers = await runtime.sessions(parent=result.session)
    print(result.text)
    print(f"{len(readers)} readers, {result.tally.attempts} model calls")


if __name__ == "__main__":
    trio.run(main, sys.argv[1])
