"""`whatif`."""

import os
from pathlib import Path
from typing import Annotated

import attrs
from cyclopts import Parameter

from wakeline.cli import arguments, terminal
from wakeline.cli.options import JournalFlag, JsonFlag, open_to_read
from wakeline.cli.progress import progress_bar
from wakeline.debugging.whatif import Totals, WhatIf, compaction_named, what_if
from wakeline_journal.records import Json, Tally

_HEADING = ("", "CALLS", "COMPACTIONS", "LARGEST", "FRESH", "READ", "WRITTEN", "OUTPUT", "COST")


async def whatif(
    session: str,
    /,
    *,
    model: Annotated[str | None, Parameter(alias="-m", metavar="SPEC")] = None,
    prices: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    compaction: Annotated[str | None, Parameter(metavar="POLICY")] = None,
    window: Annotated[int | None, Parameter(metavar="N", validator=arguments.POSITIVE)] = None,
    journal: JournalFlag = None,
    json: JsonFlag = False,
) -> None:
    """Estimate what a session would have cost under another model, price or compaction policy.

    It needs no key. What is not named stays as it was.

    Args:
        session: The session's id.
        model: Such as `anthropic:claude-haiku-5-5`.
        prices: A price file, which overrides the price library. Else WAKELINE_PRICES.
        compaction: `summarize`, `cheapest`, `sliding_window:STEPS`, `token_budget:TOKENS`, `none`.
        window: The context window, in tokens.
    """
    async with open_to_read(journal) as runtime:
        with progress_bar("Estimating") as bar:
            found = await what_if(
                runtime.journal,
                runtime.session(session).id,
                model=model,
                prices=prices or os.environ.get("WAKELINE_PRICES"),
                compaction=... if compaction is None else compaction_named(compaction),
                window=window,
                progress=bar,
            )
    if json:
        totals = {name: getattr(found, name) for name in ("recorded", "baseline", "estimate")}
        report = {name: each and _as_json(each) for name, each in totals.items()}
        terminal.out_json({"session": session, **report, "assumptions": found.assumptions})
    else:
        _print(found)


def _as_json(totals: Totals) -> dict[str, Json]:
    tally = totals.tally
    return {
        "attempts": tally.attempts,
        "usage": tally.usage,
        "cost": tally.cost,
        "currency": tally.currency,
        "partial": tally.partial,
        **attrs.asdict(totals, filter=lambda field, _: field.name != "tally"),
    }


def _print(found: WhatIf) -> None:
    rows = [_row("recorded", found.recorded)]
    rows += [_row("estimate, as it was", found.baseline)] if found.baseline else []
    terminal.out_table(_HEADING, [*rows, _row("estimate", found.estimate)])
    if overflows := found.estimate.overflows:
        many = terminal.count(overflows, "request")
        terminal.out((f"\n{many} would be larger than the window, and be refused.", "yellow"))
    if found.estimate.tally.usage and not found.estimate.tally.costs:
        terminal.out(("\nThe model has no price. Give it one with --prices.", "yellow"))
    terminal.out(("\nThis is an estimate.", "bold"))
    for assumption in found.assumptions:
        terminal.out((f"- {assumption}", "dim"))


def _row(title: str, totals: Totals) -> list[str]:
    usage = totals.tally.usage
    tokens = (usage.fresh_input, usage.cache_read, usage.cache_write, usage.output) if usage else ()
    counts = [f"{n:,}" for n in (totals.tally.attempts, totals.compactions, totals.peak, *tokens)]
    return [title, *counts, *["unknown"] * (4 - len(tokens)), _cost(totals.tally)]


def _cost(tally: Tally) -> str:
    amounts = " and ".join(f"{cost.amount:.4f} {cost.currency}" for cost in tally.costs)
    if not amounts:
        return "unknown"
    return f"at least {amounts}" if tally.priced < tally.attempts else amounts
