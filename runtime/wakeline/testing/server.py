"""Puts a strict provider on a loopback port, for as long as a `with` block lasts."""

import contextlib
import functools
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import Future
from typing import Any

import trio

from wakeline.testing.script import Script
from wakeline.testing.strict.provider import StrictProvider
from wakeline.testing.strict.rules import DialectName
from wakeline.testing.strict.wires import wire_named
from wakeline_actors.model.protocol import Model

_SPECS = {"chat": "openai-chat", "responses": "openai", "anthropic": "anthropic"}


class LoopbackProvider(StrictProvider):
    """A strict provider that is served over HTTP on 127.0.0.1."""

    url: str
    """Ends in `/v1`."""

    def model(self, dialect: DialectName = "chat", name: str = "scripted", **options: Any) -> Model:
        """A real model that talks to this provider. `options` go to `wakeline.model`."""
        from wakeline.providers import model

        # Always a key, so that a real one is never read from the environment.
        defaults: dict[str, Any] = {
            "base_url": self.url,
            "api_key": self.rules.api_key or "unchecked",
        }
        mistral = self.rules.mistral and dialect == "chat"
        preset = "mistral" if mistral else _SPECS[wire_named(dialect).name]
        return model(f"{preset}:{name}", **defaults | options)


@contextlib.asynccontextmanager
async def open_provider(script: Script, **options: Any) -> AsyncIterator[LoopbackProvider]:
    """Serve under Trio. `options` are those of `StrictProvider`.

    If a script function raised, leaving the block raises that exception.
    """
    from wakeline.testing.connection import serve_connection

    provider = LoopbackProvider(script, **options)
    (listener,) = await trio.open_tcp_listeners(0, host="127.0.0.1")
    provider.url = f"http://127.0.0.1:{listener.socket.getsockname()[1]}/v1"
    error: BaseException | None = None
    try:
        async with listener, trio.open_nursery() as nursery:
            handler = functools.partial(serve_connection, provider)
            nursery.start_soon(trio.serve_listeners, handler, [listener])
            yield provider
            nursery.cancel_scope.cancel()
    except BaseExceptionGroup as group:
        # The block's own exception, as if there were no nursery around it.
        error = group.exceptions[0] if len(group.exceptions) == 1 else group
    if error := _most_telling(error, provider.script_error):
        raise error


@contextlib.contextmanager
def serve_provider(script: Script, **options: Any) -> Iterator[LoopbackProvider]:
    """`open_provider` on a thread of its own, where the script also runs."""
    started: Future[tuple[LoopbackProvider, Callable[[], None]]] = Future()
    ended: Future[None] = Future()

    async def serve() -> None:
        stop, token = trio.Event(), trio.lowlevel.current_trio_token()
        async with open_provider(script, **options) as provider:
            started.set_result((provider, functools.partial(token.run_sync_soon, stop.set)))
            await stop.wait()

    def run() -> None:
        try:
            ended.set_result(trio.run(serve))
        except BaseException as error:
            (ended if started.done() else started).set_exception(error)

    threading.Thread(target=run, name="strict provider", daemon=True).start()
    provider, stop = started.result()
    try:
        yield provider
    finally:
        with contextlib.suppress(trio.RunFinishedError):
            stop()
        ended.result()


def _most_telling(error: BaseException | None, script: Exception | None) -> BaseException | None:
    """Choose the exception to raise.

    A script's comes first, since the block's is likely to follow from it.
    """
    return script or error if error is None or isinstance(error, Exception) else error
