"""`serve`."""

import contextlib
import importlib.util
import ipaddress
import os
import resource
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import trio
from cyclopts import Parameter, validators

import wakeline
from wakeline.agent_files import Overrides, load_agent
from wakeline.cli import arguments, terminal
from wakeline.cli.agent_flags import LoopFlag, ModelFlags, check_usable, use_loop
from wakeline.cli.options import JournalFlag
from wakeline.cli.signals import open_signals

_EXTRA = "anyio", "hypercorn", "litestar", "prometheus_client"
_WANTED_DESCRIPTORS = 65_536
_OWN_MODELS = ModelFlags()
_COUNT = Parameter(metavar="N", validator=arguments.POSITIVE, show_default=True)
_PORT = Parameter(metavar="N", validator=validators.Number(gte=0, lte=65535), show_default=True)


async def serve(
    *,
    agent: Annotated[list[str] | None, Parameter(alias="-a", metavar="AGENT")] = None,
    host: Annotated[str, Parameter(show_default=True)] = "127.0.0.1",
    port: Annotated[int, _PORT] = 8000,
    max_active: Annotated[int, _COUNT] = 1000,
    max_body: Annotated[int, _COUNT] = 32_000_000,
    grace: Annotated[
        float, Parameter(metavar="SECONDS", validator=validators.Number(gte=0), show_default=True)
    ] = 10,
    loop: LoopFlag = "trio",
    prices: Annotated[Path | None, Parameter(metavar="FILE")] = None,
    flags: ModelFlags = _OWN_MODELS,
    journal: JournalFlag = None,
) -> None:
    """Serve agents and the inspector over HTTP, and resume their unfinished sessions.

    Clients send the token that is in WAKELINE_TOKEN. If there is none, one is made and printed.
    SIGTERM or Ctrl-C drains the server, and a second one stops it at once.

    Args:
        agent: `module:name`, `file.py:name` or a TOML file. May be given more than once. With
            none, the server only reads and delivers.
        host: The address to listen on.
        port: 0 takes any that is free.
        max_active: The most sessions that run at once. Input for others gets a 429.
        max_body: The most bytes in a request's body. More gets a 413.
        grace: At a stop, waiting requests get half of this, and then running tools all of it.
        loop: The event loop that the agents' async tools and hooks need.
        prices: A price file, which overrides the price library. Else WAKELINE_PRICES.
    """
    check_extra("serve")
    from wakeline.server import create_app, listener

    given = os.environ.get("WAKELINE_TOKEN", "").strip()
    token = given or secrets.token_urlsafe(32)
    app = create_app(token=token, max_body=max_body)
    use_loop(loop)
    _raise_descriptor_limit()
    agents = [_load(reference, flags) for reference in agent or ()]
    listeners = await listener.listen(host, port)
    opening = wakeline.open_runtime(
        *agents,
        journal=journal,
        secrets=[] if given else [token],
        prices=prices,
        max_active=max_active,
        grace=grace,
    )
    async with open_signals() as signals:
        with signals.stoppable():
            async with opening as app.runtime, listener.open_server(app, listeners, grace / 2):
                _announce(listeners, agents, None if given else token)
                with signals.stoppable():
                    await app.runtime.work()
                terminal.err("Draining.")


def check_extra(command: str) -> None:
    if not all(map(importlib.util.find_spec, _EXTRA)):
        raise wakeline.InvalidInput(f"{command} needs an extra: pip install 'wakeline[server]'")


def _raise_descriptor_limit() -> None:
    """Raise the limit on open files, since each client and each model call takes a descriptor.

    If the system refuses, more clients and calls have to wait for one.
    """
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _WANTED_DESCRIPTORS
    if hard != resource.RLIM_INFINITY:
        wanted = min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _load(reference: str, flags: ModelFlags) -> wakeline.Agent[Any]:
    agent = load_agent(reference, Overrides(model=flags.table)).agent
    check_usable(agent.model)
    return agent


def _announce(
    listeners: Sequence[trio.SocketListener],
    agents: Sequence[wakeline.Agent[Any]],
    made: str | None,
) -> None:
    if made:
        terminal.out("Token: ", (made, "bold"))
    names = ", ".join(terminal.name(agent.name) for agent in agents) or "no agents"
    for listener in listeners:
        host, port, *_ = listener.socket.getsockname()
        if not ipaddress.ip_address(host).is_loopback:
            terminal.err(("warning: ", "yellow"), "this is plain HTTP; put TLS in front of it")
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        terminal.out(f"Serving {names} on ", (url, "bold"))
