"""The rules that Chat Completions and Responses have in common."""

import json
import re
from collections.abc import Sequence
from typing import NoReturn

import msgspec

from wakeline.testing.prompt import ScriptedCall
from wakeline.testing.strict.errors import Refusal
from wakeline.testing.strict.prefix import Prefix
from wakeline_journal.records import Json, Usage

MAX_ARGUMENTS = 1_048_576


class Function(msgspec.Struct):
    """The definition of a function tool, as both of OpenAI's dialects write it."""

    name: str
    description: str | None = None
    parameters: dict[str, Json] | None = None


def invalid(path: str, why: str, code: str = "invalid_value") -> Refusal:
    return Refusal(f"Invalid '{path}': {why}.", param=path, code=code)


def add_tools(functions: Sequence[Function], prefix: Prefix) -> tuple[str, ...]:
    """Returns their names."""
    names: dict[str, None] = {}
    for at, function in enumerate(functions):
        path, schema = f"tools[{at}]", function.parameters
        _check_name(function.name, f"{path}.name")
        if function.name in names:
            raise invalid(f"{path}.name", f"duplicate function name '{function.name}'")
        if schema and schema.get("type") != "object":
            why = "schema must be a JSON Schema of 'type: \"object\"'"
            raise invalid(f"{path}.parameters", why, "invalid_function_parameters")
        names[function.name] = None
        schema_text = msgspec.json.encode(schema).decode() if schema else ""
        prefix.add("tool", function.name + (function.description or "") + schema_text)
    return tuple(names)


def add_text(role: str, text: str, path: str, prefix: Prefix) -> None:
    if not text.strip():
        raise invalid(path, "text must not be blank", "empty_string")
    prefix.add(role, text)


def add_call(call: ScriptedCall, longest_id: int, path: str, prefix: Prefix) -> None:
    if not call.id:
        raise invalid(path, "the call's id is an empty string", "empty_string")
    if len(call.id) > longest_id:
        why = f"the call's id is too long. Expected a string with maximum length {longest_id}"
        raise invalid(path, why, "string_above_max_length")
    if call.id in prefix.ids:
        raise invalid(path, f"duplicate call id '{call.id}'")
    _check_name(call.name, f"{path}.name")
    _check_arguments(call.arguments, f"{path}.arguments")
    prefix.ids[call.id] = call.name
    prefix.add(f"call {call.id}", call.name + call.arguments)
    prefix.move(open_calls=(*prefix.position.open_calls, call.id))


def usage_fields(usage: Usage, input_name: str, output_name: str) -> dict[str, Json]:
    cached = {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_write}
    return {
        input_name: usage.input,
        f"{input_name}_details": cached,
        output_name: usage.output,
        f"{output_name}_details": {"reasoning_tokens": usage.reasoning},
        "total_tokens": usage.total,
    }


def _check_name(name: str, path: str) -> None:
    if not re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name):
        raise invalid(path, "string does not match pattern '^[a-zA-Z0-9_-]{1,64}$'")


def _check_arguments(arguments: str, path: str) -> None:
    if len(arguments) > MAX_ARGUMENTS:
        why = f"string too long. Expected a string with maximum length {MAX_ARGUMENTS}"
        raise invalid(path, why, "string_above_max_length")
    try:
        value = json.loads(arguments, parse_constant=_not_json)
    except ValueError as error:
        raise invalid(path, f"arguments are not valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise invalid(path, "arguments must be a JSON object")


def _not_json(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is not a JSON value")
