"""Classifies each line of a file. Run it again after an outage: only what is missing is paid for.

WAKELINE_MODEL=openai:gpt-6-luna python examples/batch.py reviews.txt
"""

import asyncio
import dataclasses
import hashlib
import os
import sys
from pathlib import Path
from typing import Literal

import wakeline


@dataclasses.dataclass
class Review:
    sentiment: Literal["positive", "neutral", "negative"]
    topic: str


agent = wakeline.Agent(
    "classifier",
    model=wakeline.model(os.environ["WAKELINE_MODEL"], concurrency=20),
    instructions="Classify the product review.",
    output=Review,
    recall=False,
)


async def classify(runtime: wakeline.Runtime, text: str) -> Review | wakeline.RunFailed:
    session = runtime.session(f"review-{hashlib.sha256(text.encode()).hexdigest()}", agent)
    await session.send(text, id="task")  # delivers nothing on a second pass
    failed_before = (await session.info()).status in ("failed", "limit")
    try:
        return (await (session.retry() if failed_before else session.wait())).output
    except wakeline.RunFailed as failure:
        return failure


async def main(reviews: list[str]) -> int:
    async with wakeline.open_runtime(agent, max_active=100) as runtime:
        answers = await asyncio.gather(*(classify(runtime, text) for text in reviews))
    for text, answer in zip(reviews, answers, strict=True):
        print(f"{text!r}: {answer}")
    return sum(isinstance(answer, wakeline.RunFailed) for answer in answers)


if __name__ == "__main__":
    lines = Path(sys.argv[1]).read_text(encoding="utf-8-sig").splitlines()
    if failures := asyncio.run(main(list(dict.fromkeys(filter(str.strip, lines))))):
        sys.exit(f"{failures} failed; run it again")
