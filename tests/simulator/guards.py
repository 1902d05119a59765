"""Hooks and policies. What each does is fixed by what it is shown, so others can hold it to that.

A message chooses by its first word, and a call by its argument `wish`.
"""

import trio

from tests.simulator.plot import PRIVATE
from wakeline import Hook, Refuse

REFUSED, BAFFLING = "forbidden", "baffling"
NEVER_RUN = "deny", "raise", "babble", "refuse", "break_hook", "rewrite", "rewrite_to_deny"
"""No tool may see these: the call is refused, or the wish rewritten."""
WISHES = *NEVER_RUN, "allow", "ask", "ask", "rewrite_to_ask", "spoil_result"
REWRITES = {"rewrite": "allow", "rewrite_to_deny": "deny", "rewrite_to_ask": "ask"}


def redacted(text):
    return text.replace(PRIVATE, "[private]")


async def screen(said):
    await trio.sleep(0.1)
    if said.text.startswith(REFUSED):
        raise Refuse("forbidden")
    if said.text.startswith(BAFFLING) and said.deps.world.is_stormy:
        raise ValueError("simulated: the hook is baffled")
    return redacted(said.text)


async def amend(call):
    await trio.sleep(0.1)
    match call.arguments.get("wish"):
        case "refuse":
            raise Refuse("not that")
        case "break_hook":
            raise ValueError("simulated: the hook broke")
        case wish if wish in REWRITES:
            return {**call.arguments, "wish": REWRITES[wish]}


async def censor(call, text):
    await trio.sleep(0.1)
    if call.arguments.get("wish") == "spoil_result":
        raise ValueError("simulated: the hook broke")
    return redacted(text)


async def judge(call):
    """It returns the wish as its ruling, and `babble` is none."""
    wish = call.arguments.get("wish")
    if wish == "raise":
        raise ValueError("simulated: the policy broke")
    return wish if wish in ("allow", "ask", "deny", "babble") else None


async def indulge(call):
    """Every other ruling beats this one."""
    return "allow"


def draw_guards(world):
    if not world.plot.is_guarded:
        return {"hooks": [Hook(input=screen)]}
    return {
        "hooks": [Hook(input=screen), Hook(call=amend, result=censor)],
        "policies": world.rng.sample([judge, indulge], 2),
    }
