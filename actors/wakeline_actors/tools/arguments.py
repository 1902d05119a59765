"""Reads the arguments of a call from the model's text. Nothing is ever repaired."""

import json

from wakeline_actors.sanitize import NO_SECRETS
from wakeline_actors.tools.protocol import ToolError
from wakeline_journal.records import Json


def parse_arguments(text: str) -> dict[str, Json]:
    try:
        # Not msgspec, which refuses the lone surrogates that models do write.
        arguments = NO_SECRETS.clean_json(json.loads(text.strip() or "{}"))
    except (ValueError, RecursionError) as error:
        raise ToolError(f"The arguments are not valid JSON ({error}).") from None
    if not isinstance(arguments, dict):
        raise ToolError("The arguments must be a JSON object.")
    return arguments
