"""A tool: a function, what the model is told about it, and how the session may treat it."""

import contextlib
import functools
import inspect
import math
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypedDict, Unpack

from wakeline.tools.results import to_output
from wakeline.tools.schema.objects import wrong_names
from wakeline.tools.schema.type_codec import Mismatch, TypeCodec, Unsupported
from wakeline.tools.signature import Signature, read_signature, source_of
from wakeline.tools.validation import schema_codec
from wakeline_actors.callbacks import convert
from wakeline_actors.sanitize import NO_SECRETS
from wakeline_actors.tools.attachment import Attachment
from wakeline_actors.tools.protocol import Approval, Invocation, ToolContext, ToolError, ToolOutput
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import Json, ToolSpec

TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")


class Flags(TypedDict, total=False):
    """How the session may treat a tool. Each is off unless it is given."""

    readonly: bool
    """It changes nothing, so it may run beside other such tools, and again after a crash."""
    idempotent: bool
    """Running it again with the same idempotency key does no more than running it once."""
    approval: Approval
    """Whether a call waits for a person; or a function of the call that says so."""
    pinned: bool
    """Its latest result stays in the context through compactions."""
    timeout: float | None
    """Seconds after which a call is cancelled."""


class Tool:
    """A tool from a JSON Schema. `function` gets the arguments as keywords."""

    workspace: Path | None = None
    """The folder that it works in, if it is a workspace tool."""

    def __init__(
        self,
        name: str,
        description: str,
        schema: Mapping[str, Json],
        function: Callable[..., Any],
        **flags: Unpack[Flags],
    ) -> None:
        with defining(function):
            signature = read_signature(function)
            codec = _fitted(schema_codec(_object_schema(schema)), signature)
            self._define(name, description, codec, function, signature, flags)

    def _define(
        self,
        name: str,
        description: str,
        codec: TypeCodec,
        function: Callable[..., Any],
        signature: Signature,
        flags: Flags,
    ) -> None:
        _check_words(name, description)
        _check_flags(flags)
        self.name = NO_SECRETS.clean(name)
        self.spec = ToolSpec(
            self.name, NO_SECRETS.clean(description), NO_SECRETS.clean_json(codec.schema)
        )
        self.function = function
        self.readonly = flags.get("readonly", False)
        self.idempotent = flags.get("idempotent", False)
        self.approval = flags.get("approval", False)
        self.pinned = flags.get("pinned", False)
        self.timeout = flags.get("timeout")
        self._target = _target(function)
        self._signature = signature
        self._read = codec.read

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"

    def bind(self, arguments: Mapping[str, Json]) -> Invocation:
        """Check the arguments, with no side effect. Raises ToolError to say what is wrong."""
        return functools.partial(self._invoke, self._keywords(arguments, lenient=True))

    def check_exactly(self, arguments: Mapping[str, Json]) -> None:
        self._keywords(arguments, lenient=False)

    def _keywords(self, arguments: Mapping[str, Json], *, lenient: bool) -> dict[str, Any]:
        try:
            keywords: dict[str, Any] = self._read(dict(arguments), lenient)
            if taken := self._signature.reserved.intersection(keywords):
                raise Mismatch("this name cannot be used", min(taken))
        except Mismatch as mismatch:
            raise ToolError(f"Invalid arguments for {self.name}: {mismatch}") from None
        except RecursionError:
            raise ToolError(f"The arguments for {self.name} are nested too deeply.") from None
        return keywords

    async def _invoke(self, arguments: dict[str, Any], context: ToolContext) -> ToolOutput:
        keywords = arguments.copy()
        positional = self._signature.arrange(keywords, context)
        value = await context.call_user(self._target, *positional, **keywords)
        write = functools.partial(to_output, secrets=context.secrets)
        return await convert(write, value, small=(ToolOutput, Attachment))


@contextlib.contextmanager
def defining(function: object) -> Iterator[None]:
    """Names the function in whatever is wrong with its tool."""
    source, _ = source_of(function)
    label = getattr(source, "__qualname__", None) or repr(source)
    try:
        if not callable(function):
            raise Unsupported("it is not a function; options go by keyword, as in tool(name=...)")
        yield
    except (Unsupported, InvalidInput) as error:
        raise InvalidInput(f"cannot make a tool of {label}: {error}") from error.__cause__


def checked_seconds(what: str, value: float) -> float:
    if not _is_seconds(value):
        raise InvalidInput(f"{what} must be seconds above 0; got {value!r}")
    return value


def _is_seconds(value: Any) -> bool:
    return type(value) in (int, float) and 0 < value < math.inf


def _target(function: Any) -> Callable[..., Any]:
    """What to call, such that `inspect` can tell whether it is async."""
    target: Callable[..., Any] = function
    if inspect.isfunction(type(function).__call__):
        target = function.__call__
    if inspect.isgeneratorfunction(target) or inspect.isasyncgenfunction(target):
        raise Unsupported(
            "it is a generator; return one result, and report on the way with ToolContext.progress"
        )
    return target


def _check_words(name: object, description: object) -> None:
    if not (isinstance(name, str) and TOOL_NAME.fullmatch(name)):
        raise Unsupported(
            f"providers refuse the name {name!r}; "
            "give a name= of 1 to 64 ASCII letters, digits, '_' and '-'"
        )
    if not isinstance(description, str):
        raise Unsupported(f"its description must be a string; got {description!r}")


def _check_flags(flags: Mapping[str, Any]) -> None:
    for name, value in flags.items():
        if name not in Flags.__annotations__:
            raise Unsupported(
                f"there is no option {name!r}; use {', '.join(Flags.__annotations__)}"
            )
        if name == "timeout":
            if value is not None and not _is_seconds(value):
                raise Unsupported(f"timeout must be seconds above 0, or None; got {value!r}")
        elif not (isinstance(value, bool) or (name == "approval" and callable(value))):
            also = ", or a function of the call" if name == "approval" else ""
            raise Unsupported(f"{name} must be True or False{also}; got {value!r}")


def _object_schema(schema: object) -> dict[str, Json]:
    if not isinstance(schema, Mapping) or schema.get("type", "object") != "object":
        raise Unsupported("its schema must be a dict with the type 'object', as arguments are one")
    return {**schema, "type": "object", "properties": schema.get("properties", {})}


def _fitted(codec: TypeCodec, signature: Signature) -> TypeCodec:
    """Extend a codec so that it also refuses arguments that the function would not take."""
    names = dict.fromkeys(p.name for p in signature.parameters).keys()
    required = [p.name for p in signature.parameters if p.default is p.empty]
    for name in codec.schema["properties"]:
        if name in signature.reserved or not (signature.others or name in names):
            raise Unsupported(f"it has no free parameter for the schema's property {name!r}")

    def read(value: Json, lenient: bool) -> Json:
        keywords = codec.read(value, lenient)
        known = keywords.keys() if signature.others else names
        if not (keywords.keys() <= known and all(name in keywords for name in required)):
            raise wrong_names(keywords, required, known)
        return keywords

    return TypeCodec(codec.schema, read)
