"""Reasoning items whose content only the model that wrote them can read."""

import base64

from wakeline.testing.strict.errors import Refusal
from wakeline.testing.strict.prefix import fingerprint
from wakeline.testing.strict.wire import GeneratedReply
from wakeline_journal.records import Json


def reasoning_item(answer: GeneratedReply) -> dict[str, Json]:
    item_id, text = f"rs_{answer.id}", answer.reasoning or ""
    content = base64.b64encode(text.encode("utf-8", "replace")).decode()
    return {
        "type": "reasoning",
        "id": item_id,
        "summary": [{"type": "summary_text", "text": text}] if text else [],
        "encrypted_content": f"{content}.{_seal(answer.model, content)}",
    }


def decrypt(model: str, item_id: str, encrypted: str | None) -> str:
    if not encrypted:
        raise Refusal(
            f"Item with id '{item_id}' not found. Items are not persisted when `store` is set to "
            "false. Try again with `store` set to true, or remove this item from your input.",
            status=404,
            param="input",
        )
    content, _, seal = encrypted.partition(".")
    if seal != _seal(model, content):
        raise Refusal(
            f"The encrypted content for item {item_id} could not be verified.",
            code="invalid_encrypted_content",
        )
    return base64.b64decode(content).decode()


def _seal(model: str, content: str) -> str:
    return fingerprint("reasoning", model, content).hex()
