"""Holds a Chat Completions request to the rules."""

import re
from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from wakeline.testing.prompt import PromptMessage, ScriptedCall
from wakeline.testing.strict.errors import Refusal, shaped
from wakeline.testing.strict.media import DOCUMENTS, IMAGES, check_url
from wakeline.testing.strict.openai_rules import Function, add_call, add_text, add_tools, invalid
from wakeline.testing.strict.prefix import Prefix
from wakeline.testing.strict.wire import RequestHead
from wakeline_journal.records import Json

FIELDS = """
    audio frequency_penalty function_call functions logit_bias logprobs max_completion_tokens
    max_tokens messages metadata modalities model moderation n parallel_tool_calls prediction
    presence_penalty prompt_cache_key prompt_cache_options prompt_cache_retention reasoning_effort
    response_format safety_identifier seed service_tier stop store stream stream_options
    temperature tool_choice tools top_logprobs top_p user verbosity web_search_options
"""
LONGEST_ID = 40


class _ChatTool(Struct):
    type: Literal["function"]
    function: Function


class _StreamOptions(Struct):
    include_usage: bool = False


class _ChatBody(Struct):
    """The top-level fields of a Chat Completions request that the rules read."""

    model: Annotated[str, Meta(min_length=1)]
    tools: Annotated[list[_ChatTool], Meta(min_length=1, max_length=128)] | None = None
    max_tokens: Annotated[int, Meta(ge=1)] | None = None
    max_completion_tokens: Annotated[int, Meta(ge=1)] | None = None
    prompt_cache_key: Annotated[str, Meta(max_length=64)] | None = None
    stream_options: _StreamOptions | None = None


class _ChatText(Struct, tag="text"):
    text: str


class _Url(Struct):
    url: str


class _ChatImage(Struct, tag="image_url"):
    image_url: _Url


class _FileData(Struct):
    filename: str
    file_data: str


class _ChatFile(Struct, tag="file"):
    file: _FileData


class _MistralFile(Struct, tag="document_url"):
    document_url: str


_Part: TypeAlias = _ChatText | _ChatImage | _ChatFile | _MistralFile


class _ChatFunctionCall(Struct):
    name: str
    arguments: str


class _ChatToolCall(Struct):
    id: str
    type: Literal["function"]
    function: _ChatFunctionCall


class _ChatMessage(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | Annotated[list[_Part], Meta(min_length=1)] | None = None
    tool_calls: Annotated[list[_ChatToolCall], Meta(min_length=1)] | None = None
    tool_call_id: str = ""
    reasoning_content: str | None = None


def read_head(fields: dict[str, Json], prefix: Prefix) -> RequestHead:
    body = shaped(fields, _ChatBody, "body")
    for name in "store", "max_completion_tokens":
        if prefix.rules.mistral and name in fields:
            raise Refusal(f"{name}: Extra inputs are not permitted", status=422, param=name)
    settings = fields.get("reasoning_effort"), fields.get("response_format")
    prefix.begin(body.model, "chat", body.prompt_cache_key, settings)
    tools = add_tools([tool.function for tool in body.tools or ()], prefix)
    # Mistral reports usage unasked.
    usage = prefix.rules.mistral or bool(body.stream_options and body.stream_options.include_usage)
    return RequestHead(
        model=body.model,
        system="",
        tools=tools,
        max_tokens=body.max_completion_tokens or body.max_tokens,
        wants_usage=usage,
    )


def read_item(item: Json, at: int, prefix: Prefix) -> None:
    path = f"messages[{at}]"
    message = shaped(item, _ChatMessage, path)
    if prefix.rules.mistral:
        _check_mistral(message, prefix)
    if message.role == "tool":
        _close_call(message.tool_call_id, path, prefix)
    else:
        _check_no_open_calls(prefix)
    if message.tool_calls and message.role != "assistant":
        raise invalid(f"{path}.tool_calls", "only an assistant message can call tools")
    reasoning = message.reasoning_content or ""
    prefix.add(f"{message.role} {message.tool_call_id}", reasoning)
    text, media = _read_content(message, f"{path}.content", prefix)
    calls = [
        ScriptedCall(c.function.name, c.function.arguments, c.id) for c in message.tool_calls or ()
    ]
    for index, call in enumerate(calls):
        add_call(call, LONGEST_ID, f"{path}.tool_calls[{index}]", prefix)
    role = "system" if message.role == "developer" else message.role
    tool = prefix.ids.get(message.tool_call_id)
    prefix.messages.append(
        PromptMessage(
            role=role, text=text, calls=tuple(calls), tool=tool, media=media, reasoning=reasoning
        )
    )
    prefix.move(last=role)


def finish(head: RequestHead, prefix: Prefix) -> None:
    _check_no_open_calls(prefix)
    if prefix.position.last == "assistant":
        raise invalid("messages", "expected the last role to be user or tool, but got assistant")
    window, reply = prefix.rules.window, head.max_tokens or 0
    if window and prefix.tokens + reply > window:
        used = f"your messages resulted in {prefix.tokens} tokens"
        if prefix.tokens <= window:
            shares = f"{prefix.tokens} in the messages, {reply} in the completion"
            used = f"you requested {prefix.tokens + reply} tokens ({shares})"
        raise Refusal(
            f"This model's maximum context length is {window} tokens. However, {used}. "
            "Please reduce the length of the messages.",
            param="messages",
            code="context_length_exceeded",
            window=window,
            counts_reply=prefix.tokens <= window,
        )


def _read_content(message: _ChatMessage, path: str, prefix: Prefix) -> tuple[str, tuple[str, ...]]:
    content = message.content
    if not content and message.tool_calls:
        return "", ()
    if content is None:
        raise invalid(path, "expected a string, got null")
    texts, media = [], []
    for part in [_ChatText(content)] if isinstance(content, str) else content:
        if isinstance(part, _ChatText):
            add_text("text", part.text, path, prefix)
            texts.append(part.text)
        elif message.role != "user":
            raise invalid(path, "images and files are only allowed in messages with role 'user'")
        else:
            url = _url(part, path, prefix)
            media.append(
                check_url(url, IMAGES if isinstance(part, _ChatImage) else DOCUMENTS, path)
            )
            prefix.add(url, media=1)
    return "\n\n".join(texts), tuple(media)


def _url(part: _ChatImage | _ChatFile | _MistralFile, path: str, prefix: Prefix) -> str:
    if isinstance(part, _ChatImage):
        return part.image_url.url
    if isinstance(part, _MistralFile) != prefix.rules.mistral:
        raise invalid(path, "a PDF is a 'document_url' for Mistral, and a 'file' for others")
    return part.document_url if isinstance(part, _MistralFile) else part.file.file_data


def _close_call(call_id: str, path: str, prefix: Prefix) -> None:
    if not prefix.close_call(call_id):
        raise Refusal(
            "Invalid parameter: messages with role 'tool' must be a response to a preceding "
            f"message with 'tool_calls'. No call awaits the tool_call_id '{call_id}'.",
            param=f"{path}.role",
        )


def _check_no_open_calls(prefix: Prefix) -> None:
    if open_calls := prefix.position.open_calls:
        raise Refusal(
            "An assistant message with 'tool_calls' must be followed by tool messages responding "
            "to each 'tool_call_id'. The following tool_call_ids did not have response messages: "
            + ", ".join(open_calls),
            param="messages",
        )


def _check_mistral(message: _ChatMessage, prefix: Prefix) -> None:
    if prefix.position.last == "tool" and message.role not in ("tool", "assistant"):
        raise Refusal(f"Unexpected role '{message.role}' after role 'tool'")
    for call in message.tool_calls or ():
        if not re.fullmatch(r"[a-zA-Z0-9]{9}", call.id):
            raise Refusal(
                f"Tool call id was {call.id} but must be a-z, A-Z, 0-9, with a length of 9."
            )
