"""What a callable takes: which parameters are the model's to fill, and which get the context."""

import functools
import inspect
from collections.abc import Callable
from inspect import Parameter
from typing import Annotated, Any, get_args, get_origin

import attrs

from wakeline.tools.docstrings import Docstring
from wakeline.tools.schema.compiler import UNIONS, Compiler
from wakeline.tools.schema.objects import Field, object_codec
from wakeline.tools.schema.pydantic_types import is_field
from wakeline.tools.schema.scopes import resolve
from wakeline.tools.schema.type_codec import TypeCodec, Unsupported
from wakeline_actors.tools.protocol import ToolContext


@attrs.frozen
class Signature:
    """The parameters of a tool's function, grouped by who fills them and how they are passed."""

    source: Any
    """The function that was written, under any partials, wrappers and instances."""
    parameters: tuple[Parameter, ...]
    """The named ones that the model fills."""
    others: Parameter | None
    """`**kwargs`."""
    contexts: tuple[str, ...]
    reserved: frozenset[str]
    """Names that the model may not use, not even through `**kwargs`."""
    positional: tuple[Parameter, ...]
    """Those that cannot be passed by keyword."""
    fields: dict[str, Any]
    """Pydantic `Field`s that hold a default, which Python would not apply."""

    def arrange(self, keywords: dict[str, Any], context: ToolContext) -> list[Any]:
        """Complete the keywords of a call, and take out those that go by position."""
        for name in self.contexts:
            keywords[name] = context
        for name, field in self.fields.items():
            if name not in keywords:
                keywords[name] = field.get_default(call_default_factory=True)
        return [keywords.pop(p.name, p.default) for p in self.positional]


def read_signature(function: Callable[..., Any], *, method: bool = False) -> Signature:
    source, fixed = source_of(function)
    every = _parameters(function)[method:]
    free = [p for p in every if p.name not in fixed and p.kind is not p.VAR_POSITIONAL]
    free = [p.replace(annotation=_annotation(p, source)) for p in free]
    contexts = tuple(p.name for p in free if _is_context(p.annotation))
    named = tuple(p for p in free if p.name not in contexts and p.kind is not p.VAR_KEYWORD)
    return Signature(
        source=source,
        parameters=named,
        others=next((p for p in free if p.kind is p.VAR_KEYWORD), None),
        contexts=contexts,
        reserved=frozenset({*contexts, *fixed}),
        positional=tuple(p for p in free if p.kind is p.POSITIONAL_ONLY),
        fields={p.name: field for p in named if (field := _defaulting_field(p))},
    )


def source_of(function: Any) -> tuple[Any, set[str]]:
    """The function that was written, and the keywords that partials have fixed."""
    fixed: set[str] = set()
    while True:
        if isinstance(function, functools.partial):
            fixed |= function.keywords.keys()
            function = function.func
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        else:
            return function, fixed


def arguments_codec(
    function: Callable[..., Any], signature: Signature, doc: Docstring
) -> TypeCodec:
    for parameter in _parameters(function):
        if parameter.kind is parameter.VAR_POSITIONAL:
            raise Unsupported(f"parameter '*{parameter.name}': arguments have names; take a list")
    compiler = Compiler(_annotated_function(signature.source))
    fields = compiler.fields((_field(p, signature) for p in signature.parameters), doc, "parameter")
    others = None
    if signature.others:
        [(_, others)] = compiler.fields([_field(signature.others, signature)], doc, "parameter")
    return compiler.finish(object_codec(fields, others=others))


def _field(parameter: Parameter, signature: Signature) -> Field:
    name, annotation, default = parameter.name, parameter.annotation, parameter.default
    if name == "self" and annotation is Any:
        raise Unsupported("parameter 'self': give the method of an instance, not of its class")
    if is_field(default):
        annotation, default = Annotated[annotation, default], parameter.empty
    if name in signature.fields:
        return Field(
            name=name,
            keyword=name,
            annotation=annotation,
            required=False,
            default=signature.fields[name].default,
        )
    return Field(
        name=name,
        keyword=name,
        annotation=annotation,
        required=default is parameter.empty,
        default=default,
    )


def _parameters(function: Callable[..., Any]) -> list[Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError, NameError) as error:
        raise Unsupported(f"its signature cannot be read ({error})") from error


def _annotated_function(source: Any) -> Any:
    return source if hasattr(source, "__qualname__") else inspect.unwrap(type(source).__call__)


def _annotation(parameter: Parameter, source: Any) -> Any:
    if parameter.annotation is parameter.empty:
        return Any
    try:
        return resolve(parameter.annotation, _annotated_function(source))
    except Unsupported:
        # Only a tool whose schema comes from it needs it, and the compiler then says why not.
        return parameter.annotation


def _is_context(annotation: Any) -> bool:
    if get_origin(annotation) in (Annotated, *UNIONS):
        return any(map(_is_context, get_args(annotation)))
    return annotation is ToolContext


def _defaulting_field(parameter: Parameter) -> Any:
    if parameter.default is not parameter.empty and not is_field(parameter.default):
        return None
    marks = (parameter.default, *getattr(parameter.annotation, "__metadata__", ()))
    return next((mark for mark in marks if is_field(mark) and not mark.is_required()), None)
