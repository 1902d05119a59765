"""The same API for code with no event loop. Any number of threads may use it."""

import collections
import contextlib
import functools
import queue
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar

from wakeline.api.result import Result
from wakeline.api.runtime import Runtime
from wakeline.api.session import Session
from wakeline.api.startup import open_on_trio, unwrap_journal
from wakeline.api.streams import Events, RunStream
from wakeline.bridge.journals import BlockingJournal
from wakeline.bridge.portal import Portal, open_blocking_portal
from wakeline_actors.live.events import Event
from wakeline_actors.live.listener import LiveListener

P = ParamSpec("P")
T = TypeVar("T")
Inner = TypeVar("Inner")


class _Blocking(Generic[Inner]):
    def __init__(self, portal: Portal[Runtime], inner: Inner) -> None:
        self._portal = portal
        self._inner = inner

    def __repr__(self) -> str:
        return repr(self._inner)


def _waits(
    method: Callable[Concatenate[Any, P], Awaitable[T]],
) -> Callable[Concatenate[_Blocking[Any], P], T]:
    @functools.wraps(method)
    def blocking(self: _Blocking[Any], /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._portal.wait(functools.partial(method, self._inner, *args, **kwargs))

    return blocking


def _gives(
    wrap: Callable[[Portal[Runtime], Any], T], method: Callable[Concatenate[Any, P], Any]
) -> Callable[Concatenate[_Blocking[Any], P], T]:
    """For a method whose result needs a blocking face too."""

    @functools.wraps(method)
    def blocking(self: _Blocking[Any], /, *args: P.args, **kwargs: P.kwargs) -> T:
        made = method(self._inner, *args, **kwargs)
        return wrap(
            self._portal, self._portal.wait(lambda: made) if isinstance(made, Awaitable) else made
        )

    return blocking


class BlockingEvents(_Blocking[Events]):
    def __init__(self, portal: Portal[Runtime], inner: Events) -> None:
        super().__init__(portal, inner)
        self._ready = collections.deque[Event]()
        self._at_rest: LiveListener | None = None
        self._woken = queue.SimpleQueue[None]()

    @property
    def result(self) -> Result[Any]:
        """Of a stream that has been read to its end."""
        assert isinstance(self._inner, RunStream), "only a stream has a result"
        return self._inner.result

    def __enter__(self) -> Self:
        self._portal.wait(self._inner.__aenter__)
        return self

    def __exit__(self, *error: object) -> None:
        pass

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        if not self._ready:
            self._ready += self._text() or self._batch()
        if not self._ready:
            raise StopIteration
        return self._ready.popleft()

    def _text(self) -> list[Event] | None:
        """More of a reply's text, which needs no task on the runtime's thread."""
        self._portal.check_may_block()
        listener = self._at_rest
        while listener and (text := listener.new_text()) is not None:
            if text:
                return text
            if listener.wake_at_news(functools.partial(self._woken.put, None)):
                self._woken.get()
        return None

    def _batch(self) -> list[Event]:
        self._at_rest = None
        events = self._portal.wait(self._inner.batch)
        self._at_rest = self._inner.at_rest
        return events


def _session(portal: Portal[Runtime], inner: Session[Any]) -> "BlockingSession":
    return BlockingSession(portal, inner)


class BlockingSession(_Blocking[Session[Any]]):
    """A `Session` whose methods block instead of being awaited."""

    @property
    def id(self) -> str:
        return self._inner.id

    send = _waits(Session.send)
    run = _waits(Session.run)
    retry = _waits(Session.retry)
    wait = _waits(Session.wait)
    result = _waits(Session.result)
    cancel = _waits(Session.cancel)
    compact = _waits(Session.compact)
    hide = _waits(Session.hide)
    approve = _waits(Session.approve)
    deny = _waits(Session.deny)
    resolve = _waits(Session.resolve)
    answer = _waits(Session.answer)
    info = _waits(Session.info)
    pending = _waits(Session.pending)
    messages = _waits(Session.messages)
    records = _waits(Session.records)
    stream = _gives(BlockingEvents, Session.stream)
    follow = _gives(BlockingEvents, Session.follow)
    fork = _gives(_session, Session.fork)


class BlockingRuntime(_Blocking[Runtime]):
    """A `Runtime` for code with no event loop. Any number of threads may share it."""

    @property
    def journal(self) -> BlockingJournal:
        return BlockingJournal(self._inner.journal, self._portal)

    sessions = _waits(Runtime.sessions)
    pending = _waits(Runtime.pending)
    delete = _waits(Runtime.delete)
    work = _waits(Runtime.work)
    import_messages = _gives(_session, Runtime.import_messages)
    health = _gives(lambda _, value: value, Runtime.health)
    has_room = _gives(lambda _, value: value, Runtime.has_room)

    def session(
        self, id: str | None = None, agent: Any = None, context: Any = None
    ) -> BlockingSession:
        return _session(self._portal, self._inner.session(id, agent, context))


def _blocking(
    opening: Callable[P, AbstractAsyncContextManager[Runtime]],
) -> Callable[P, AbstractContextManager[BlockingRuntime]]:
    def open_blocking_runtime(*args: P.args, **kwargs: P.kwargs) -> Iterator[BlockingRuntime]:
        """`open_runtime`, for a `with` block. Async tools run on an asyncio loop of its own."""
        parent = unwrap_journal(kwargs, BlockingJournal)
        with open_blocking_portal(lambda: opening(*args, **kwargs), parent) as (portal, runtime):
            yield BlockingRuntime(portal, runtime)

    return contextlib.contextmanager(open_blocking_runtime)


open_blocking_runtime = _blocking(open_on_trio)
