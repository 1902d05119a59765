"""The requests that wait on a session. Each ends when its client leaves or the server stops."""

from collections.abc import Awaitable, Callable
from typing import TypeAlias, TypeVar

import anyio
from litestar.types import Receive

from wakeline.server.problems import ClientLeft, Unavailable

T = TypeVar("T")
Beat: TypeAlias = Callable[[], Awaitable[None]]


class WaitingRequests:
    """Tracks the requests that wait on a session, so that a shutdown can drain or end them."""

    def __init__(self, keep_alive: float) -> None:
        self.stopping = False
        self._keep_alive = keep_alive
        self._scopes: dict[anyio.CancelScope, bool] = {}
        """The cancel scope of each request that waits, and whether that request is endless."""
        self._stopped = False
        self._emptied: anyio.Event | None = None

    def __len__(self) -> int:
        return len(self._scopes)

    async def attend(
        self,
        receive: Receive,
        work: Callable[[], Awaitable[T]],
        *,
        beat: Beat | None = None,
        endless: bool = False,
    ) -> T:
        """Await `work` until the client leaves or the server stops. Ending it never stops a run.

        `beat` is called now and then meanwhile. `endless` work is not waited for at a stop.
        """
        if self._stopped or (self.stopping and endless):
            raise stopping()
        given: list[T] = []
        error: Exception | None = None
        async with anyio.create_task_group() as group:
            group.start_soon(self._watch, receive, beat, group.cancel_scope)
            self._scopes[group.cancel_scope] = endless
            try:
                given.append(await work())
            except Exception as raised:
                error = raised  # to be raised bare, outside the group
            finally:
                self._end(group.cancel_scope)
        if given:
            return given[0]
        raise error or (stopping() if self.stopping else ClientLeft("the client has left"))

    async def stop(self, grace: float) -> None:
        self.stopping, self._emptied = True, anyio.Event()
        for scope in [scope for scope, endless in self._scopes.items() if endless]:
            self._end(scope)
        try:
            with anyio.move_on_after(grace if self._scopes else 0):
                await self._emptied.wait()
        finally:
            self._stopped = True
            for scope in list(self._scopes):
                self._end(scope)

    def _end(self, scope: anyio.CancelScope) -> None:
        scope.cancel()
        self._scopes.pop(scope, None)
        if self._emptied and not self._scopes:
            self._emptied.set()

    async def _watch(self, receive: Receive, beat: Beat | None, scope: anyio.CancelScope) -> None:
        while True:
            with anyio.move_on_after(self._keep_alive if beat else None):
                if (await receive())["type"] == "http.disconnect":
                    return scope.cancel()
                continue
            assert beat
            await beat()


def stopping() -> Unavailable:
    return Unavailable("the server is stopping; what it accepted resumes at its next start")
