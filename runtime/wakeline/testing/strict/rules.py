"""What a strict provider can be told to insist on."""

import math
from collections.abc import Collection
from typing import Literal, TypeAlias

import attrs
from attrs.validators import ge, gt, optional

DialectName: TypeAlias = Literal["chat", "responses", "anthropic"]

MEDIA_TOKENS = 1000
"""What an image or a PDF counts for, whatever its size."""


@attrs.frozen(kw_only=True)
class Rules:
    """The limits and the vendor quirks that a strict provider enforces."""

    window: int | None = attrs.field(default=None, validator=optional(gt(0)))
    """The context window, in tokens."""
    tell_window: bool = False
    """Whether `/v1/models` gives the window, as llama.cpp does."""
    reserve_reply: bool = False
    """Whether Anthropic's `max_tokens` must fit the window too, as before Claude 4.5."""
    chars_per_token: float = attrs.field(default=4, validator=gt(0))
    max_bytes: int = attrs.field(default=32_000_000, validator=gt(0))
    max_media: int = attrs.field(default=100, validator=ge(0))
    """The most images and PDFs in one request. With 0, the model takes none."""
    api_key: str | None = attrs.field(default=None, repr=False)
    cache_minimum: int = attrs.field(default=1024, validator=ge(0))
    mistral: bool = False
    """Whether Chat requests must keep Mistral's rules as well."""
    extra_fields: Collection[str] = ()
    """Fields to allow at the top of a body, beside the vendor's own."""

    def tokens(self, text: str | bytes) -> int:
        """The size of one block: a text, a call, a result or a tool's definition."""
        return math.ceil(len(text) / self.chars_per_token)
