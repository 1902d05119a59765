"""The scenarios on what a long session costs and remembers. Their model is scripted."""

import itertools
from typing import Any

import wakeline
from wakeline import reports
from wakeline.cli import cost_tables, terminal
from wakeline.cli.demo.scratch import DemoContext
from wakeline.cli.shell_commands import SessionCommands
from wakeline.cli.transcript import RecordFormatter, print_lines
from wakeline.records import Summarized
from wakeline.testing import Prompt, ScriptedCall, ScriptedModel, call

_PRICES = """\
version = "example"
currency = "USD"
models.demo = {input = 3, output = 15, cache_read = 0.3, cache_write = 3.75}
"""
_CATALOGUE = "".join(f"Item {n}: a desk lamp, in stock, ships in two days.\n" for n in range(800))
_RULE = "Audit the orders. Never refund more than $50 without asking me."
_SUMMARY = "## Current work\nAuditing orders.\n## Next steps\nGo on with the next order."
_ORDERS = 30


@wakeline.tool(readonly=True)
async def history(order: int) -> str:
    """Read an order's history."""
    return f"Order {order} was scanned at a depot.\n" * 40


async def miss(context: DemoContext) -> None:
    """A clock in the prompt breaks the cache"""
    context.say(
        "A scripted provider caches by Anthropic's rules, at example prices. An agent answers "
        "three questions. Then someone puts the time into its prompt, and it answers a fourth."
    )
    session, model = (
        f"{context.session}-cache",
        ScriptedModel("Yes.", name="demo", dialect="anthropic"),
    )
    prices = context.folder / "prices.toml"
    prices.write_text(_PRICES, encoding="utf-8")
    for item, clock in enumerate(["", "", "", "It is 09:41.\n"]):
        agent: wakeline.Agent[Any] = wakeline.Agent(
            "sales", model=model, instructions=clock + _CATALOGUE, tools=[history], recall=False
        )
        async with wakeline.open_runtime(agent, journal=context.journal, prices=prices) as runtime:
            await runtime.session(session).run(f"Is item {item} in stock?")
    async with wakeline.open_journal(context.journal, readonly=True) as journal:
        cost = await reports.cost(journal, session, by="run")
        rent = await reports.rent(journal, session)
        misses = await reports.misses(journal, session)
    if not context.silent:
        commands = SessionCommands(session, context.journal)
        context.show_command(commands.line("cost", flags=[("--by", "run")]))
        cost_tables.print_cost(cost)
        cost_tables.print_rent(rent)
        context.show_command(commands.line("why"))
        cost_tables.print_misses(misses)
        terminal.out()
    blamed = [change.part for each in misses.misses for change in each.changes]
    context.prove("blamed", blamed, ["system:base"], "the one miss is traced to the instructions")


async def compact(context: DemoContext) -> None:
    """A compaction keeps the user's words"""
    context.say(
        f'A user says: "{_RULE}" The work outgrows a window of 8,000 tokens, and the scripted '
        "model writes summaries that forget the rule."
    )
    orders = itertools.count(1)

    def audit(prompt: Prompt) -> str | ScriptedCall:
        if "Write a summary" in prompt.last.text:
            return _SUMMARY
        return (
            call("history", order=order) if (order := next(orders)) <= _ORDERS else "All is well."
        )

    model = ScriptedModel(audit, name="demo", window=8000)
    agent: wakeline.Agent[Any] = wakeline.Agent("audit", model=model, tools=[history])
    async with wakeline.open_runtime(agent, journal=context.journal) as runtime:
        session = runtime.session(f"{context.session}-audit")
        await session.run(_RULE)
        summaries = [record for record in await session.records() if isinstance(record, Summarized)]
    if summaries and not context.silent:
        context.say("The last compaction, from the journal:")
        print_lines(summaries[-1].seq, RecordFormatter().lines(summaries[-1]))
        terminal.out()
    sent = "\n".join(message.text for message in model.requests[-1].prompt.messages)
    compacted = bool(summaries) and "Order 1 " not in sent
    context.prove("compacted", compacted, True, "the early results have left the context")
    context.prove(
        "rule_kept", _RULE in sent, True, "the last request still has the rule, word for word"
    )
