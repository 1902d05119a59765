"""Types and marks that only Pydantic can check. It is imported once one of them turns up."""

from collections.abc import Callable
from typing import Any

import msgspec

from wakeline.tools.schema.marks import CONSTRAINTS, library_of
from wakeline.tools.schema.type_codec import Mismatch, TypeCodec, Unsupported, refusal
from wakeline_journal.records import Json

_MAX_ERRORS = 5


def is_field(mark: object) -> bool:
    return library_of(mark) == "pydantic" and hasattr(mark, "default_factory")


def is_pydantic_type(cls: type) -> bool:
    return hasattr(cls, "__get_pydantic_core_schema__") or hasattr(cls, "__pydantic_validator__")


def needs_pydantic(mark: object) -> bool:
    """Whether a mark does more than describe and constrain, as a validator does."""
    if is_field(mark):
        return False
    if hasattr(mark, "__get_pydantic_core_schema__"):
        return True
    if library_of(mark) != "pydantic":
        return False
    settings = getattr(mark, "__dict__", {})
    return not settings or any(v is not None for k, v in settings.items() if k not in CONSTRAINTS)


def pydantic_codec(annotation: Any) -> TypeCodec:
    """Its schema may have `$defs` of its own."""
    try:
        if isinstance(annotation, type) and hasattr(annotation, "model_json_schema"):
            model: Any = annotation
            return _codec(model.model_json_schema(), model.model_validate_json)
        from pydantic import TypeAdapter

        adapter = TypeAdapter(annotation)
        return _codec(adapter.json_schema(), adapter.validate_json)
    except Exception as error:
        reason = str(error).partition("\n")[0]
        raise Unsupported(f"Pydantic has no JSON Schema for {annotation!r} ({reason})") from error


def _codec(schema: Json, validate: Callable[..., Any]) -> TypeCodec:
    def read(value: Json, lenient: bool) -> Any:
        try:
            # As JSON, since a strict model takes a date as a string only from there.
            return validate(msgspec.json.encode(value), strict=None if lenient else True)
        except Exception as error:
            raise _mismatch(error) from error

    return TypeCodec(schema, read)


def _mismatch(error: Any) -> Mismatch:
    if library_of(error) != "pydantic_core" or not hasattr(error, "errors"):
        return refusal(error)
    found = [Mismatch(item["msg"], *item["loc"]) for item in error.errors()[:_MAX_ERRORS]]
    return found[0] if len(found) == 1 else Mismatch("; ".join(map(str, found)))
