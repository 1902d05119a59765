"""The table of commands, and the one place where errors become messages and exit codes."""

import logging
import os
import sys

from cyclopts import App, CycloptsError, Group, Parameter

from wakeline.cli import terminal
from wakeline.cli.exits import Exit
from wakeline_journal.errors import StorageFailed, WakelineError
from wakeline_journal.scopes import first_of

# Each is a function in `wakeline.cli.commands`, imported only when it is the one to run.
_COMMANDS = {
    "Run": {
        "demo:demo": "See an agent survive kill -9. Needs no key and no network.",
        "run:run": "Give an agent a task.",
        "chat:chat": "Talk with an agent.",
        "run:resume": "Go on with a session that stopped.",
        "run:compact": "Compact a session's context now.",
    },
    "Deliver": {
        "deliver:send": "Queue a message, or steer the present run.",
        "deliver:cancel": "Cancel the present run.",
        "deliver:approve": "Let a call run.",
        "deliver:deny": "Refuse a call.",
        "deliver:resolve": "Say what became of a call that was interrupted.",
        "deliver:answer": "Give a deferred call its result.",
    },
    "Read": {
        "ls:ls": "List sessions, and what they wait for.",
        "show:show": "Print a session's transcript.",
        "cost:cost": "Show what was spent, by session, run, model or day.",
        "cost:why": "Explain a session's cache misses.",
        "ui:ui": "Inspect sessions in your browser.",
    },
    "Debug": {
        "replay:request": "Write a request's exact body, or what changed between two.",
        "replay:replay": "Check a session's requests, or today's agent against it.",
        "fork:fork": "Branch a new session off any record.",
        "fork:hide": "Take one item out of the model's context.",
        "whatif:whatif": "Estimate the cost under another model, price or compaction.",
    },
    "Keep": {
        "export:export": "Write a session to stdout as JSON Lines.",
        "export:import_": "Read an export, OpenAI message lists or a pi session.",
        "export:verify": "Check a journal for damage.",
        "export:backup": "Copy a live journal.",
        "rm:rm": "Delete sessions for good.",
    },
    "Host": {"serve:serve": "Serve agents over HTTP."},
}


def dispatch(arguments: list[str]) -> int:
    terminal.prepare()
    logging.getLogger("wakeline").addHandler(terminal.LogHandler())
    try:
        return _run(arguments)
    except BrokenPipeError:
        # Python flushes again as it exits, and would complain of the same pipe.
        for stream in sys.stdout, sys.stderr:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return Exit.PIPE_CLOSED
    except KeyboardInterrupt:
        return Exit.INTERRUPTED


def _run(arguments: list[str]) -> int:
    try:
        return int(_app(arguments[:1])(arguments) or Exit.OK)
    except CycloptsError as error:
        message = f"{error}\nSee `wakeline {_command_of(error)}--help`."
        terminal.complain(_masked(message, arguments))
        return Exit.USAGE
    except BaseException as raised:
        terminal.complain(_masked(_explain(first_of(raised)), arguments))
        return Exit.ERROR


def _explain(error: BaseException) -> str:
    match error:
        case BrokenPipeError():
            raise error
        case StorageFailed(delivery_id=str(delivery)):
            return f"{error.args[0]}; it is safe to send again with --id {delivery}"
        case WakelineError():
            return str(error)
        case OSError(strerror=str(cause), filename=file):
            return f"{file}: {cause}" if file else cause
        case _:
            raise error


def _masked(message: str, arguments: list[str]) -> str:
    """Mask the secrets of any argument that an error message quotes.

    An error may quote a journal's URL that was given in the wrong place, even as a path.
    """
    from wakeline.keeping.masks import Masks

    masks = Masks()
    for argument in arguments:
        value = argument.partition("=")[2] if argument.startswith("--") else argument
        if (masked := masks.text(value)) != value:
            for form in value, repr(value)[1:-1], os.path.normpath(value):
                message = message.replace(form, masked)
    return message


def _command_of(error: CycloptsError) -> str:
    return "".join(f"{name} " for name in error.command_chain or ())


def _app(chosen: list[str]) -> App:
    """Build the command table.

    The chosen command gets no summary, which would hide its docstring.
    """
    app = App(
        name="wakeline",
        help="Durable LLM agents: each session is an actor over an append-only journal.",
        version=_version,
        backend="trio",
        default_parameter=Parameter(negative=(), show_default=False),
        result_action="return_value",
        exit_on_error=False,
        print_error=False,
    )
    for order, (title, commands) in enumerate(_COMMANDS.items()):
        group = Group(title, sort_key=order)
        for place, (function, summary) in enumerate(commands.items()):
            path = f"wakeline.cli.commands.{function}"
            name = function.partition(":")[2].removesuffix("_")
            shown = None if name in chosen else summary
            app.command(path, name=name, help=shown, group=group, sort_key=place)
    app["--help"].group = app["--version"].group = Group("Options", sort_key=len(_COMMANDS))
    return app


def _version() -> str:
    import importlib.metadata

    return importlib.metadata.version("wakeline")
