"""The types with which a test scripts a model's replies and failures."""

import inspect
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Literal, TypeAlias, get_args

import attrs
from attrs.validators import ge, instance_of

from wakeline.testing.prompt import Prompt, ScriptedCall
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import Stop, Usage

Mishap: TypeAlias = Literal["close", "stall", "cut", "stall_midway", "stream_error"]
Cause: TypeAlias = Literal["quota", "overflow", "reasoning", "media"]


def _calls(calls: Iterable[ScriptedCall]) -> tuple[ScriptedCall, ...]:
    return tuple(calls)


def _stop(stop: str) -> Stop:
    return Stop(stop)


@attrs.frozen
class Reply:
    """A reply in full. Its parts go out in the order reasoning, text, calls."""

    text: str = attrs.field(default="", validator=instance_of(str))
    calls: tuple[ScriptedCall, ...] = attrs.field(default=(), converter=_calls)
    stop: Stop = attrs.field(default=Stop.END, converter=_stop, kw_only=True)
    reasoning: str | None = attrs.field(default=None, kw_only=True)
    """It is signed or encrypted, as the dialect has it."""
    usage: Usage | Literal["counted"] | None = attrs.field(default="counted", kw_only=True)
    """What to report in place of the provider's own count. None reports nothing."""
    delay: float = attrs.field(default=0, validator=ge(0), kw_only=True)
    """Seconds before the first byte."""
    pace: float = attrs.field(default=0, validator=ge(0), kw_only=True)
    """Seconds between the pieces of the stream."""


@attrs.frozen
class Failure:
    """An attempt that goes wrong. `how` is an HTTP status, or one of these:

    - `close`: the connection closes before any response;
    - `stall`: no byte ever comes;
    - `cut`, `stall_midway`, `stream_error`: `text` is streamed, and then the connection closes,
      falls silent, or carries an error event.
    """

    how: int | Mishap = 500
    message: str | None = None
    cause: Cause | None = attrs.field(default=None, kw_only=True)
    """Gives the error the code and the message that the dialect uses for this cause."""
    retry_after: float | None = attrs.field(default=None, kw_only=True)
    text: str = attrs.field(default="This reply breaks off in the", kw_only=True)
    delay: float = attrs.field(default=0, validator=ge(0), kw_only=True)

    def __attrs_post_init__(self) -> None:
        if self.how not in range(400, 600) and self.how not in get_args(Mishap):
            raise InvalidInput(
                f"a Failure is a status from 400 to 599, or one of {get_args(Mishap)}; "
                f"got {self.how!r}"
            )
        if self.cause is not None and self.cause not in get_args(Cause):
            raise InvalidInput(f"a cause is one of {get_args(Cause)}; got {self.cause!r}")


Line: TypeAlias = str | ScriptedCall | Sequence[str | ScriptedCall] | Reply | Failure
Script: TypeAlias = Sequence[Line] | Callable[[Prompt], Line | Awaitable[Line]] | Line


class ScriptEnded(InvalidInput):
    """A request came for which a sequence of replies has none."""


class ScriptPlayer:
    """Gives a script's answer to each prompt.

    A sequence is indexed by the replies that the prompt already holds, so it needs no memory of
    sessions or restarts. Only its failures are used up.
    """

    def __init__(self, script: Script) -> None:
        self._choose: Callable[[Prompt], Line | Awaitable[Line]] = self._in_sequence
        self._replies: list[Reply] = []
        self._failures: dict[int, deque[Failure]] = {}
        if callable(script):
            self._choose = script
        elif isinstance(script, str | ScriptedCall | Reply | Failure):
            self._choose = lambda _: script
        else:
            for line in map(_spell_out, script):
                if isinstance(line, Reply):
                    self._replies.append(line)
                else:
                    self._failures.setdefault(len(self._replies), deque()).append(line)

    async def play(self, prompt: Prompt) -> Reply | Failure:
        line = self._choose(prompt)
        return _spell_out(await line if inspect.isawaitable(line) else line)

    def _in_sequence(self, prompt: Prompt) -> Reply | Failure:
        position = prompt.replies
        if failures := self._failures.get(position):
            return failures.popleft()
        if position >= len(self._replies):
            raise ScriptEnded(
                f"the request asks for reply {position + 1}, and the script ends after "
                f"{len(self._replies)}; add a reply, or make the script a function"
            )
        return self._replies[position]


def _spell_out(line: object) -> Reply | Failure:
    match line:
        case Reply() | Failure():
            return line
        case str():
            return Reply(line)
        case ScriptedCall():
            return Reply(calls=[line])
        case [*parts] if all(isinstance(part, str | ScriptedCall) for part in parts):
            text = "".join(part for part in parts if isinstance(part, str))
            return Reply(text, [part for part in parts if isinstance(part, ScriptedCall)])
    raise InvalidInput(
        f"{line!r:.80} is not a reply: use a string, call(...), a list of those, "
        "Reply(...) or Failure(...)"
    )
