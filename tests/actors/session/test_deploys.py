"""What a deploy may change under a call that waits."""

from dataclasses import dataclass
from typing import Literal

import pytest

from tests.rig import results_of
from wakeline import Agent, tool
from wakeline.testing import ScriptedModel, call


@dataclass
class Payee:
    name: str
    urgent: bool = False


@dataclass
class PayeeWithNote:
    name: str
    urgent: bool = False
    note: str = ""


@dataclass
class UrgentPayee:
    name: str
    urgent: bool = True


def first(cents: int, to: Payee, via: Literal["card"] = "card", dry_run: bool = True):
    """Pay.

    Args:
        cents: The amount
    """


def reworded(cents: int, to: Payee, via: Literal["card"] = "card", dry_run: bool = True):
    """Pay money.

    Args:
        cents: The amount.
    """


def grown(
    cents: int | None,
    to: PayeeWithNote,
    via: Literal["card", "bank"] = "card",
    dry_run: bool = True,
    memo: str = "",
): ...
def new_default(cents: int, to: Payee, via: Literal["card"] = "card", dry_run: bool = False): ...
def new_inner_default(cents: int, to: UrgentPayee, via: str = "card", dry_run: bool = True): ...
def lost_option(cents: int, to: Payee, via: Literal["card"] = "card"): ...
def new_need(cents: int, to: Payee, why: str, via: str = "card", dry_run: bool = True): ...
def new_type(cents: str, to: Payee, via: Literal["card"] = "card", dry_run: bool = True): ...


def payer(function, **options):
    model = ScriptedModel([call("pay", cents=100, to={"name": "A"}), "ok"])
    return Agent("a", model=model, tools=[tool(function, name="pay", approval=True)], **options)


async def approve_after_deploy(open_with, before, after):
    async with open_with(before) as runtime:
        [pending] = (await runtime.session("s").run("Pay.")).pending
    async with open_with(after) as runtime:
        session = runtime.session("s")
        await session.approve(pending.id)
        result = await session.wait()
        started = [
            record.tool for record in await session.records() if record.kind == "tool_started"
        ]
        return started, await results_of(session), result


@pytest.mark.parametrize("today", [reworded, grown])
async def test_an_approved_call_runs_if_its_arguments_mean_the_same(open_with, today):
    started, _, _ = await approve_after_deploy(open_with, payer(first), payer(today))
    assert started == ["pay"]


@pytest.mark.parametrize("today", [new_default, new_inner_default, lost_option, new_need, new_type])
async def test_it_does_not_run_if_they_would_do_something_else(open_with, today):
    started, [told], _ = await approve_after_deploy(open_with, payer(first), payer(today))
    assert not started and "changed its schema" in told


@pytest.mark.parametrize(("ruling", "runs"), [("deny", False), ("ask", True), (None, True)])
async def test_a_new_policy_can_deny_an_approved_call_but_not_ask_again(open_with, ruling, runs):
    today = payer(reworded, policies=[lambda call: ruling])
    started, _, result = await approve_after_deploy(open_with, payer(first), today)
    assert (bool(started), result.outcome) == (runs, "completed")


@pytest.mark.parametrize(("ruling", "outcome"), [("deny", "completed"), ("ask", "waiting")])
async def test_a_new_policy_judges_a_call_that_waited_behind_another(open_with, ruling, outcome):
    tools = [tool(lambda: None, name="pay", approval=True), tool(lambda: None, name="email")]
    before = Agent("a", model=ScriptedModel([[call("pay"), call("email")], "ok"]), tools=tools)
    today = before.replace(policies=[lambda call: ruling if call.tool == "email" else None])
    started, _, result = await approve_after_deploy(open_with, before, today)
    assert (started, result.outcome) == (["pay"], outcome)


async def test_a_policy_that_fails_asks_again_and_voids_nothing(open_with):
    today = payer(first, policies=[lambda call: 1 / 0])
    started, results, result = await approve_after_deploy(open_with, payer(first), today)
    assert (started, results, [item.kind for item in result.pending]) == ([], [], ["approval"])


async def test_a_new_policy_sees_the_number_that_a_model_wrote_as_text(open_with):
    model = ScriptedModel([call("pay", cents="100", to={"name": "A"}), "ok"])
    before = payer(first).replace(model=model)
    today = before.replace(
        policies=[lambda call: None if call.arguments["cents"] == 100 else "deny"]
    )
    started, _, _ = await approve_after_deploy(open_with, before, today)
    assert started == ["pay"]
