"""Hooks and policies: users' code that may rewrite, refuse or hold back what passes.

They fail closed. Nothing passes one that raises, hangs or returns nonsense: a message is held and
tried again, and a call or a result is refused.
"""

import logging
import traceback
from collections.abc import Awaitable, Callable, Mapping, Sequence
from enum import StrEnum
from typing import Any, TypeAlias, TypeVar

import attrs
import trio

from wakeline_actors.callbacks import call_user
from wakeline_actors.sanitize import Secrets
from wakeline_actors.tools.protocol import Approval, Call
from wakeline_journal.errors import InvalidInput, WakelineError
from wakeline_journal.records import Json

log = logging.getLogger("wakeline")

GUARD_SECONDS = 60

T = TypeVar("T")
_MaybeAwaitable: TypeAlias = T | Awaitable[T]


class Refuse(WakelineError):
    """Raised by a hook or a policy to refuse, with a reason that the model or the sender sees."""


class GuardFailed(Exception):
    """A hook or a policy raised, took too long, or returned something that has no meaning."""

    def __init__(self, message: str, trace: str = "") -> None:
        super().__init__(message)
        self.traceback = trace


@attrs.frozen
class Input:
    """A message as a hook sees it."""

    text: str
    source: str
    session: str
    context: Mapping[str, Json]
    deps: Any = attrs.field(repr=False)


@attrs.frozen(kw_only=True)
class Hook:
    """Functions that intercept messages, calls and results.

    Each returns a replacement, or None to change nothing, or raises Refuse.
    """

    input: Callable[[Input], _MaybeAwaitable[str | None]] | None = None
    call: Callable[[Call], _MaybeAwaitable[Mapping[str, Json] | None]] | None = None
    result: Callable[[Call, str], _MaybeAwaitable[str | None]] | None = None
    """The call's `failed` says whether the text is an error."""

    def __attrs_post_init__(self) -> None:
        for name, function in attrs.asdict(self, recurse=False).items():
            if not (function is None or callable(function)):
                raise InvalidInput(f"a hook's {name} must be a function; got {function!r}")


class Ruling(StrEnum):
    """What a policy says about a call. Deny beats ask, and ask beats allow."""

    ALLOW = "allow"
    ASK = "ask"
    DENY = "deny"


Policy: TypeAlias = Callable[[Call], _MaybeAwaitable[Ruling | str | None]]


async def hook_input(hooks: Sequence[Hook], said: Input) -> str:
    for hook in hooks:
        if (
            hook.input
            and (text := await _call_guard("an input hook", str, hook.input, said)) is not None
        ):
            said = attrs.evolve(said, text=text)
    return said.text


async def hook_call(hooks: Sequence[Hook], call: Call) -> Call:
    for hook in hooks:
        if (
            hook.call
            and (new := await _call_guard("a call hook", Mapping, hook.call, call)) is not None
        ):
            call = attrs.evolve(call, arguments=new)
    return call


async def hook_result(hooks: Sequence[Hook], call: Call, text: str) -> str:
    for hook in hooks:
        if hook.result:
            new = await _call_guard("a result hook", str, hook.result, call, text)
            text = text if new is None else new
    return text


async def needs_approval(policies: Sequence[Policy], approval: Approval, call: Call) -> bool:
    """Raises Refuse if the call is denied."""
    ask = False
    for policy in policies:
        match await _call_guard("a policy", str, policy, call):
            case Ruling.DENY:
                raise Refuse("a policy denies it")
            case Ruling.ASK:
                ask = True
            case Ruling.ALLOW | None:
                pass
            case other:
                raise GuardFailed(f"a policy returned {other!r}, not allow, ask or deny")
    if callable(approval):
        return bool(await _call_guard("the tool's approval rule", object, approval, call)) or ask
    return approval or ask


async def _call_guard(who: str, expected: type, function: Callable[..., Any], *args: Any) -> Any:
    with trio.move_on_after(GUARD_SECONDS):
        try:
            answer = await call_user(function, *args)
        except Refuse:
            raise
        except Exception as error:
            # The error's message is left out, since it may quote what the guard should withhold.
            raise GuardFailed(
                f"{who} raised {type(error).__name__}", traceback.format_exc()
            ) from error
        if answer is None or isinstance(answer, expected):
            return answer
        raise GuardFailed(f"{who} returned a {type(answer).__name__}, not a {expected.__name__}")
    raise GuardFailed(f"{who} took more than {GUARD_SECONDS} seconds")


def log_failure(session: str, refusal: Refuse | GuardFailed, secrets: Secrets) -> None:
    """The model learns only the type of a guard's error, so the operator gets the rest."""
    if isinstance(refusal, GuardFailed):
        log.warning("in session %r, %s", session, secrets.clean(f"{refusal}\n{refusal.traceback}"))
