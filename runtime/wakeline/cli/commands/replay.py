"""`request` and `replay`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

import attrs
from cyclopts import Parameter

from wakeline import debugging
from wakeline.cli import terminal
from wakeline.cli.exits import Exit
from wakeline.cli.options import JournalFlag, JsonFlag, open_to_read
from wakeline.cli.progress import progress_bar
from wakeline.cli.transcript import Line, print_lines, spent
from wakeline_actors.core.messages import AssistantMessage, Message, UserMessage
from wakeline_actors.core.state import SessionState
from wakeline_actors.session.replay import overview
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import Json

_STYLES = {"-": "red", "+": "green", "@": "cyan"}


async def request(
    session: str,
    seq: int,
    /,
    *,
    diff: Annotated[int | None, Parameter(metavar="OTHER")] = None,
    inexact: bool = False,
    journal: JournalFlag = None,
    json: JsonFlag = False,
) -> None:
    """Write the body of a request to stdout, exactly as it was sent.

    Args:
        session: The session's id.
        seq: That of a `model_called` record, or of the reply or the failure that `show` prints.
        diff: Print what changed between this request and another, from the earlier to the later.
        inexact: If the bytes that were sent cannot be rebuilt, give this release's encoding.
    """
    async with open_to_read(journal) as runtime:
        id = runtime.session(session).id
        if diff is not None:
            found = await debugging.request_diff(runtime.journal, id, *sorted((seq, diff)))
            return _print_diff(found, json)
        rebuilt = await debugging.rebuild_request(runtime.journal, id, seq)
    if rebuilt.caveat and rebuilt.body and not inexact:
        raise debugging.NotExact(
            f"the bytes of request {rebuilt.called.seq} cannot be rebuilt: {rebuilt.caveat}."
            " --inexact gives this release's encoding of it"
        )
    if rebuilt.caveat and rebuilt.body:
        terminal.err(("not exact: ", "yellow"), rebuilt.caveat)
    terminal.out_bytes(rebuilt.body or rebuilt.exact_body())


def _print_diff(found: debugging.RequestDiff, json: bool) -> None:
    for caveat in found.caveats:
        terminal.err(("not exact: ", "yellow"), caveat)
    if json:
        return terminal.out_json(found)
    _print_changes(found.changes)
    verdict = "extends" if found.extends else "rewrites"
    kept = f"The later request {verdict} the earlier. They begin with {found.kept:,} of the same"
    terminal.out(f"{kept} messages." if found.changes else "The two are the same.")


def _print_changes(changes: Sequence[debugging.BodyChange]) -> None:
    for change in changes:
        terminal.out((f"{terminal.name(change.part)}: {change.change}", "bold"))
        for line in change.diff.split("\n"):
            terminal.out((line, _STYLES.get(line[:1], "")))
        terminal.out()


async def replay(
    session: str,
    /,
    *,
    until: Annotated[int | None, Parameter(metavar="SEQ")] = None,
    agent: Annotated[str | None, Parameter(alias="-a", metavar="AGENT")] = None,
    real: Annotated[list[str] | None, Parameter(metavar="TOOL")] = None,
    ignore: Annotated[list[str] | None, Parameter(metavar="KIND")] = None,
    workspace: Annotated[Path | None, Parameter(metavar="DIR")] = None,
    loop: Literal["trio", "asyncio"] = "trio",
    journal: JournalFlag = None,
    json: JsonFlag = False,
) -> Exit:
    """Rebuild every request of a session and check it against its hash, with no model and no tool.

    With `--agent`, run today's agent code against the recorded replies and results instead, and
    show the first divergence. The exit code is 1 if a request is not exact, on a divergence,
    if no step was compared, or if a `--real` tool never ran.

    Args:
        session: The session's id.
        until: Stop after this record, and show the state there.
        agent: `module:name`, `file.py:name`, a TOML file, or `workspace` for the default one.
        real: A tool to run again, with its effects. May be given more than once.
        ignore: A kind of divergence to pass over: prompt, tools, input, checks, results, limits or
            output; or subagents, to leave them out. May be given more than once.
        workspace: The folder of the agent's workspace tools.
        loop: The event loop that the agent's async tools and hooks need.
    """
    if agent is None and (real or ignore or workspace):
        raise InvalidInput("--real, --ignore and --workspace go with --agent")
    async with open_to_read(journal) as runtime:
        id, source = runtime.session(session).id, runtime.journal
        with progress_bar("Replaying") as bar:
            if agent is None:
                replayed = await debugging.replay(source, id, until, progress=bar)
                bar.clear()
                return _report_replay(replayed, until is not None, json)
            from wakeline.cli.agent_flags import use_loop
            from wakeline.cli.keyless import load_keyless

            use_loop(loop)
            today = load_keyless(agent, workspace)
            result = await debugging.replay_agent(
                source, id, today, real=real or (), ignore=ignore or (), until=until, progress=bar
            )
    return _report_agent_replay(result, json)


def _report_agent_replay(result: debugging.AgentReplay, json: bool) -> Exit:
    found = result.divergence
    ok = bool(result.steps) and not (found or result.never_ran)
    if json:
        terminal.out_json({"ok": ok, **attrs.asdict(result)})
    elif found:
        terminal.out((found.place, "bold red"), end="\n\n")
        _print_changes(found.changes)
    else:
        _print_coverage(result)
    return Exit.OK if ok else Exit.ERROR


def _print_coverage(result: debugging.AgentReplay) -> None:
    if not result.steps:
        return terminal.out(("nothing was compared: ", "red"), "no step is of the session's agent")
    for session in result.unreplayed:
        terminal.out(("not replayed: ", "yellow"), f"the subagent {session!r} is missing")
    for tool in result.never_ran:
        terminal.out(("never ran: ", "red"), f"the session has no call of {tool!r} to run again")
    real = f"{terminal.count(result.real_calls, 'call')} run again"
    style = "" if result.unreplayed or result.never_ran else "green"
    terminal.out(f"{terminal.count(result.steps, 'step')}, {real}: ", ("no divergence", style))


def _report_replay(replayed: debugging.Replay, with_state: bool, json: bool) -> Exit:
    state, total = replayed.state, sum(replayed.requests.values())
    inexact = [
        {"fidelity": each.fidelity, "first": each.called.seq, "why": each.caveat}
        for each in replayed.first_inexact
    ]
    if json:
        report = {"session": replayed.session, "ok": replayed.exact, "records": state.seq}
        report |= {"requests": replayed.requests, "inexact": inexact}
        terminal.out_json(report | ({"state": _state_as_json(state)} if with_state else {}))
        return Exit.OK if replayed.exact else Exit.ERROR
    if with_state:
        _print_state(state)
    for each in replayed.first_inexact:
        many = terminal.count(replayed.requests[each.fidelity], "request")
        terminal.out(
            (f"{many} not exact. ", "red"), f"The first is {each.called.seq}: {each.caveat}"
        )
    exact = replayed.requests.get(debugging.Fidelity.EXACT, 0)
    verdict = f"{exact:,} of {terminal.count(total, 'request')} rebuilt exactly"
    style = "green" if replayed.exact else ""
    terminal.out(f"{terminal.count(state.seq, 'record')}: ", (verdict, style))
    return Exit.OK if replayed.exact else Exit.ERROR


def _state_as_json(state: SessionState) -> dict[str, Json]:
    conversation, definition = state.conversation, state.definition
    return {
        "seq": state.seq,
        "status": overview(state).status,
        "agent": state.agent,
        "model": definition.targets[state.target].label if definition else None,
        "generation": conversation.generation,
        "tokens": conversation.tokens,
        "messages": conversation.messages,
        "calls": [
            {
                "id": c.call.id,
                "tool": c.call.name,
                "arguments": c.call.arguments,
                "stage": c.stage.name.lower(),
            }
            for c in state.calls
        ],
        "queued": state.queued,
        "tally": state.tally,
    }


def _print_state(state: SessionState) -> None:
    for message in state.conversation.messages:
        print_lines(message.seq or "", _lines(message))
    facts = _state_as_json(state)
    for call in facts["calls"]:
        text = f"({call['stage']}) {call['tool']} {call['arguments']}"
        print_lines("open", [Line("call", text, "cyan", bulky=True)])
    for waiting in state.queued:
        print_lines(waiting.seq, [Line("queued", getattr(waiting, "text", "a retry"), bulky=True)])
    size = f"about {facts['tokens']:,} tokens in generation {facts['generation']}"
    heading = f"after record {state.seq}: {facts['status']}, {size}; {spent(state.tally)}"
    terminal.out((heading, "bold"))


def _lines(message: Message) -> list[Line]:
    match message:
        case UserMessage():
            return [Line("user", message.presented, "bold blue", bulky=True)]
        case AssistantMessage():
            calls = [
                Line("call", f"{c.name} {c.arguments}", "cyan", bulky=True) for c in message.calls
            ]
            reply = Line("reply", message.text, "bold magenta", bulky=True)
            return [reply, *calls] if message.text else calls
    return [Line("result", f"{each.tool}: {each.text}", bulky=True) for each in message.results]
