"""The agents that the tests serve, in this process and in others."""

import os

import anyio
import anyio.lowlevel
import attrs

import wakeline
from wakeline.testing import Failure, Reply, ScriptedModel, call


@wakeline.tool(approval=True)
def refund(order: str) -> str:
    """Refund an order."""
    return f"refunded {order}"


@wakeline.tool
def ask(question: str) -> str:
    """Ask a person."""
    raise wakeline.Defer(question)


@wakeline.tool(readonly=True)
async def look(stuck_in_life: str = "") -> str:
    """Look. In a server that has this as its LIFE, never return."""
    if stuck_in_life == os.environ.get("LIFE"):
        await anyio.sleep_forever()
    await anyio.lowlevel.checkpoint()
    return "seen"


@wakeline.tool
async def toil(marker: str) -> str:
    """Begin, and end once the marker has been removed."""
    path = anyio.Path(marker)
    await path.touch()
    while await path.exists():  # noqa: ASYNC110
        await anyio.sleep(0.01)
    return "worked"


def script(prompt):
    """The first word of a message says what to do. Any other is echoed."""
    verb, _, rest = prompt.user_text.partition(" ")
    if prompt.last.role == "tool":
        return f"{rest}: {prompt.last.text}"
    return {
        "refund": call("refund", order=rest),
        "ask": call("ask", question=rest),
        "look": ["Let me look.", call("look")],
        "stare": ["Let me look.", call("look", stuck_in_life=rest)],
        "work": call("toil", marker=rest),
        "fail": Failure(400, "no such thing"),
        "hang": Reply("Back again.") if os.environ.get("RECOVERED") else Failure("stall_midway"),
    }.get(verb, f"You said: {prompt.user_text}")


@attrs.frozen
class City:
    name: str
    people: int


def support(script=script, timeout=3600, **options):
    model = ScriptedModel(script, strict=False, timeout=timeout)
    return wakeline.Agent("support", model=model, tools=[refund, ask, look, toil], **options)


def atlas():
    replies = ["I do not know.", '```json\n{"name": "Oslo", "people": 700000}\n```']
    return wakeline.Agent("atlas", model=ScriptedModel(replies), output=City)


SUPPORT = support()
ATLAS = atlas()
