"""The fields of a Messages request. A block with any other field is refused."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from wakeline.testing.strict.cache import HOUR, MINUTES_5
from wakeline_journal.records import Json

FIELDS = """
    cache_control container diagnostics inference_geo max_tokens messages metadata model
    output_config service_tier speed stop_sequences stream system temperature thinking tool_choice
    tools top_k top_p
"""

Name: TypeAlias = Annotated[str, Meta(pattern=r"^[a-zA-Z0-9_-]{1,128}\Z")]
CallId: TypeAlias = Annotated[str, Meta(pattern=r"^[a-zA-Z0-9_-]{1,64}\Z")]


class CacheControl(Struct, forbid_unknown_fields=True):
    """A cache breakpoint, with its time to live."""

    type: Literal["ephemeral"]
    ttl: Literal["5m", "1h"] = "5m"

    @property
    def seconds(self) -> int:
        return HOUR if self.ttl == "1h" else MINUTES_5


class Markable(Struct, kw_only=True, forbid_unknown_fields=True):
    """The base of the content blocks that may carry a cache breakpoint."""

    cache_control: CacheControl | None = None


class TextBlock(Markable, tag="text"):
    text: str
    citations: list[Json] | None = None


class MediaSource(Struct, forbid_unknown_fields=True):
    """Where the data of an image or a document is."""

    type: Literal["base64", "url", "text"]
    media_type: str = ""
    data: str = ""
    url: str = ""


class ImageBlock(Markable, tag="image"):
    source: MediaSource


class DocumentBlock(Markable, tag="document"):
    source: MediaSource
    title: Annotated[str, Meta(min_length=1)] | None = None
    context: str | None = None
    citations: Json = None


class ToolUseBlock(Markable, tag="tool_use"):
    id: CallId
    name: Annotated[str, Meta(min_length=1, max_length=200)]
    input: dict[str, Json]
    caller: Json = None
    toolset_name: str | None = None


class ToolResultBlock(Markable, tag="tool_result"):
    tool_use_id: CallId
    content: str | list[TextBlock | ImageBlock | DocumentBlock] = ""
    is_error: bool = False


class ThinkingBlock(Struct, tag="thinking", forbid_unknown_fields=True):
    thinking: str
    signature: str


class ServerToolUseBlock(Markable, tag="server_tool_use"):
    id: CallId
    name: str
    input: dict[str, Json]
    caller: Json = None


Block: TypeAlias = (
    TextBlock
    | ImageBlock
    | DocumentBlock
    | ToolUseBlock
    | ToolResultBlock
    | ThinkingBlock
    | ServerToolUseBlock
)


class MessageParam(Struct, forbid_unknown_fields=True):
    """One entry of a request's `messages`."""

    role: Literal["user", "assistant", "system"]
    content: str | list[Block]


class ToolParam(Struct):
    """One entry of a request's `tools`."""

    name: Name
    type: str | None = None
    description: str = ""
    input_schema: dict[str, Json] = {}
    cache_control: CacheControl | None = None


class ThinkingSettings(Struct):
    type: str
    budget_tokens: Annotated[int, Meta(ge=1024)] | None = None


class MessagesBody(Struct):
    """The top-level fields of a Messages request that the rules read."""

    model: Annotated[str, Meta(min_length=1)]
    max_tokens: Annotated[int, Meta(ge=1)]
    system: str | list[TextBlock] = ""
    tools: list[ToolParam] = []
    thinking: ThinkingSettings | None = None
    cache_control: CacheControl | None = None
