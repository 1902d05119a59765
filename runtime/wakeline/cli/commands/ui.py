"""`ui`."""

import secrets
from typing import Annotated
from urllib.parse import urlencode

import trio
from cyclopts import Parameter, validators

from wakeline.cli import terminal
from wakeline.cli.commands.serve import check_extra
from wakeline.cli.options import JournalFlag, existing, open_to_read
from wakeline.cli.signals import open_signals

_PORT = Parameter(metavar="N", validator=validators.Number(gte=0, lte=65535))


async def ui(
    session: str | None = None, /, *, port: Annotated[int, _PORT] = 0, journal: JournalFlag = None
) -> None:
    """Inspect a journal in your browser. It needs no agent and no key, and runs nothing.

    The link that it prints holds a token, which lasts until you stop it with Ctrl-C.

    Args:
        session: The session that the link opens. Else it opens the list.
        port: On 127.0.0.1. Else any that is free.
    """
    check_extra("ui")
    from wakeline.server import listener
    from wakeline.server.local_ui import LocalApp

    token = secrets.token_urlsafe(32)
    async with open_to_read(journal) as runtime, open_signals() as signals:
        place = {} if session is None else {"session": (await runtime.session(session).info()).id}
        app = LocalApp(runtime, existing(journal), token)
        listeners = await listener.listen("127.0.0.1", port)
        host, port = listeners[0].socket.getsockname()
        async with listener.open_server(app, listeners, grace=0):
            link = f"http://{host}:{port}/#{urlencode({**place, 'token': token})}"
            terminal.out(
                f"Inspecting {terminal.name(runtime.journal.location)} at ", (link, "bold")
            )
            with signals.stoppable():
                await trio.sleep_forever()
