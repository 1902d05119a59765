"""`demo`."""

import secrets
import tempfile
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from wakeline.agent_files.overrides import make_model
from wakeline.agent_files.schema import given
from wakeline.cli import terminal
from wakeline.cli.agent_flags import ModelFlags, check_usable
from wakeline.cli.demo import crash, long_sessions
from wakeline.cli.demo.scratch import DemoContext
from wakeline.cli.options import JsonFlag
from wakeline.cli.shell_commands import SessionCommands
from wakeline_journal.errors import InvalidInput

_SCRIPTED = ModelFlags()


async def demo(
    *,
    flags: ModelFlags = _SCRIPTED,
    journal: Annotated[str | None, Parameter(metavar="PATH")] = None,
    json: JsonFlag = False,
) -> None:
    """See an agent survive `kill -9` in the middle of a side effect.

    The model is scripted, unless `--model` names a real one. All else is real.

    Args:
        journal: The journal to use, in place of one in the scratch folder.
    """
    if flags.model:
        check_usable(make_model(flags.table))
    elif given(flags.table):
        raise InvalidInput("the demo's model is scripted; to use a real one, give --model too")
    context = _new_context(flags, journal, silent=json)
    model = flags.model or "scripted, so no key or network is needed (--model takes a real one)"
    context.say(
        f"The tools, the journal and the crash in this demo are real. The model is {model}."
    )
    await run_scenarios(context)
    if json:
        places = {
            "folder": str(context.folder),
            "journal": context.journal,
            "session": context.session,
        }
        return terminal.out_json({"model": flags.model or "scripted", **places, **context.evidence})
    context.say("The journal is kept, for you to read:")
    terminal.out("  ", (SessionCommands(context.session, context.journal).line("show"), "bold"))


def _new_context(flags: ModelFlags, journal: str | None, *, silent: bool) -> DemoContext:
    folder = Path(tempfile.mkdtemp(prefix="wakeline-demo-")).resolve()
    if journal is None:
        return DemoContext(
            folder=folder,
            journal=str(folder / "journal.db"),
            session="refund",
            model=flags.table,
            silent=silent,
        )
    return DemoContext(
        folder=folder,
        journal=journal,
        session=f"demo-{secrets.token_hex(4)}",
        model=flags.table,
        silent=silent,
    )


SCENARIOS = crash.kill, crash.resume, crash.count, long_sessions.miss, long_sessions.compact


async def run_scenarios(context: DemoContext) -> None:
    for number, scenario in enumerate(SCENARIOS, 1):
        context.announce(f"{number}. {scenario.__doc__}")
        await scenario(context)
