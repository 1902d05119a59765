"""Signatures that bind a thinking block to its text, its model and all that came before it.

Earlier thinking is no part of the prefix, but a signature names the one before it. So the oldest
blocks can be left out, and one between others cannot.
"""

from wakeline.testing.strict.errors import Refusal
from wakeline.testing.strict.prefix import Position, fingerprint
from wakeline.testing.strict.wire import GeneratedReply
from wakeline_journal.records import Json


def thinking_block(answer: GeneratedReply) -> dict[str, Json]:
    text = answer.reasoning or ""
    signature = ".".join(_signature(answer.model, text, answer.after))
    return {"type": "thinking", "thinking": text, "signature": signature}


def verify(model: str, text: str, signature: str, position: Position, path: str) -> None:
    content, prefix, previous = _signature(model, text, position)
    given = signature.split(".")
    invalid = f"{path}: Invalid `signature` in `thinking` block"
    if len(given) != 3 or given[0] != content:
        raise Refusal(invalid)
    if given[1] != prefix or (position.signature and given[2] != previous):
        raise Refusal(f"{invalid}. The block is bound to a different conversation.")


def _signature(model: str, text: str, position: Position) -> tuple[str, str, str]:
    content = fingerprint("thinking", model, text)
    previous = fingerprint(content, position.signature)
    return content.hex(), fingerprint(content, position.spoken).hex(), previous.hex()
