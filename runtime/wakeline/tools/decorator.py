"""`@tool`: a tool whose schema comes from a function's signature and docstring."""

import copy
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, Self, TypeVar, Unpack, overload

from wakeline.tools.definition import Flags, Tool, defining
from wakeline.tools.docstrings import parse_docstring
from wakeline.tools.schema.scopes import in_class_body
from wakeline.tools.schema.type_codec import Unsupported
from wakeline.tools.signature import arguments_codec, read_signature

P = ParamSpec("P")
Q = ParamSpec("Q")
R = TypeVar("R")
S = TypeVar("S")


class FunctionTool(Tool, Generic[P, R]):
    """What `@tool` gives: a tool that can still be called as the function was."""

    function: Callable[P, R]

    def __init__(
        self, function: Callable[P, R], name: str | None, description: str | None, flags: Flags
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        with defining(function):
            if isinstance(function, Tool):
                raise Unsupported("it is a tool already; for other options, use its .function")
            self._method = _is_method(function)
            signature = read_signature(function, method=self._method)
            source = signature.source
            doc = parse_docstring(_docstring(source))
            if name is None:
                name = getattr(source, "__name__", type(source).__name__)
            codec = arguments_codec(function, signature, doc)
            text = doc.text if description is None else description
            self._define(name, text, codec, function, signature, flags)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(
        self: "FunctionTool[Concatenate[S, Q], R]", instance: S, owner: type
    ) -> "FunctionTool[Q, R]": ...
    @overload
    def __get__(self, instance: object, owner: type) -> Self: ...
    def __get__(self, instance: object, owner: type) -> Any:
        """A decorated method is a tool of each instance, and a plain function of the class."""
        if not self._method:
            return self
        if instance is None:
            return self.function
        bound = copy.copy(self)
        bound.function = bound._target = types.MethodType(self.function, instance)
        bound._method = False
        return functools.update_wrapper(bound, bound.function, updated=())


def _is_method(function: Callable[..., Any]) -> bool:
    return in_class_body(function) and list(inspect.signature(function).parameters)[:1] == ["self"]


def _docstring(source: Any) -> str | None:
    if hasattr(source, "__name__"):
        return inspect.getdoc(source)
    text: str | None = source.__call__.__doc__ or type(source).__doc__
    return text


class _Decorator(Protocol):
    """The type of `tool(...)` when it is called with options and no function."""

    def __call__(self, function: Callable[P, R], /) -> FunctionTool[P, R]: ...


@overload
def tool(
    function: Callable[P, R],
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    **flags: Unpack[Flags],
) -> FunctionTool[P, R]: ...
@overload
def tool(
    *, name: str | None = None, description: str | None = None, **flags: Unpack[Flags]
) -> _Decorator: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    **flags: Unpack[Flags],
) -> Any:
    """Make a tool of a function. An async one runs on the event loop, a plain one in a thread.

    The name, the description and the schema come from the function, unless they are given.
    """
    if function is None:
        return lambda function: FunctionTool(
            function=function, name=name, description=description, flags=flags
        )
    return FunctionTool(function=function, name=name, description=description, flags=flags)
