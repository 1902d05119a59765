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
from wakeline.cli.demo.scratch import Stage
from wakeline.cli.options import JsonFlag
from wakeline.cli.shell_commands import Commands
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
    stage = _set_stage(flags, journal, silent=json)
    model = flags.model or "scripted, so no key or network is needed (--model takes a real one)"
    stage.say(f"The tools, the journal and the crash in this demo are real. The model is {model}.")
    await perform(stage)
    if json:
        places = {"folder": str(stage.folder), "journal": stage.journal, "session": stage.session}
        return terminal.out_json({"model": flags.model or "scripted", **places, **stage.evidence})
    stage.say("The journal is kept, for you to read:")
    terminal.out("  ", (Commands(stage.session, stage.journal).line("show"), "bold"))


def _set_stage(flags: ModelFlags, journal: str | None, *, silent: bool) -> Stage:
    folder = Path(tempfile.mkdtemp(prefix="wakeline-demo-")).resolve()
    if journal is None:
        return Stage(
            folder=folder,
            journal=str(folder / "journal.db"),
            session="refund",
            model=flags.table,
            silent=silent,
        )
    return Stage(
        folder=folder,
        journal=journal,
        session=f"demo-{secrets.token_hex(4)}",
        model=flags.table,
        silent=silent,
    )


ACTS = crash.kill, crash.resume, crash.count, long_sessions.miss, long_sessions.compact


async def perform(stage: Stage) -> None:
    for number, act in enumerate(ACTS, 1):
        stage.announce(f"{number}. {act.__doc__}")
        await act(stage)
