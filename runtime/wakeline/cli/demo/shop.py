"""The demo's agent. It pays refunds into a ledger, which stands for the world outside."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import wakeline
from wakeline.agent_files.overrides import make_model
from wakeline.agent_files.schema import ModelTable
from wakeline.testing import Script, ScriptedModel, call

REQUEST = "Order A-1042 arrived broken. Please refund it."
DELIVERY = "email-1"
_PRICES = {"A-1042": "$49.00"}
_SCRIPT: Script = [
    call("look_up", order="A-1042"),
    call("refund", order="A-1042"),
    "I'm sorry about the lamp. I have refunded $49.00 for order A-1042.",
]


def support_agent(
    folder: Path, model: ModelTable, once_paid: Callable[[], None] = lambda: None
) -> wakeline.Agent[Any]:
    @wakeline.tool(readonly=True)
    def look_up(order: str) -> str:
        """Look up an order by its id."""
        return f"a desk lamp, {_price(order)}, delivered"

    @wakeline.tool
    def refund(order: str) -> str:
        """Refund an order by its id."""
        payment = f"refunded {_price(order)} for order {order}"
        _append(ledger(folder), payment)
        once_paid()
        return payment

    return wakeline.Agent(
        "support",
        model=make_model(model) if model.spec else ScriptedModel(_SCRIPT, name="demo"),
        instructions="You are a shop's support agent. Use your tools, then answer briefly.",
        tools=[refund] if model.spec else [look_up, refund],  # the smallest models make one call
        limits=wakeline.Limits(steps=10),
        recall=False,
    )


def ledger(folder: Path) -> Path:
    return folder / "payments.txt"


def payments(folder: Path) -> list[str]:
    return ledger(folder).read_text(encoding="utf-8").splitlines()


def _price(order: str) -> str:
    if order not in _PRICES:
        raise wakeline.ToolError(f"There is no order {order}.")
    return _PRICES[order]


def _append(file: Path, line: str) -> None:
    with file.open("a", encoding="utf-8") as opened:
        print(line, file=opened, flush=True)
        os.fsync(opened.fileno())
