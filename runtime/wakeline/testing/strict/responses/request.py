"""Holds a Responses request to the rules. Nothing is stored, as with `store: false`."""

from typing import Annotated, Literal, TypeAlias, assert_never

from msgspec import Meta, Struct

from wakeline.testing.prompt import PromptMessage, ScriptedCall
from wakeline.testing.strict.errors import Refusal, shaped
from wakeline.testing.strict.media import DOCUMENTS, IMAGES, check_url
from wakeline.testing.strict.openai_rules import Function, add_call, add_text, add_tools, invalid
from wakeline.testing.strict.prefix import Prefix
from wakeline.testing.strict.responses.reasoning import decrypt
from wakeline.testing.strict.wire import RequestHead
from wakeline_journal.records import Json

FIELDS = """
    access_programs background background_options context_management conversation image include
    input instructions max_output_tokens max_tool_calls metadata model moderation
    parallel_tool_calls previous_response_id prompt prompt_cache_key prompt_cache_options
    prompt_cache_retention reasoning safety_identifier service_tier storage_routing store stream
    stream_options temperature text tool_choice tools top_logprobs top_p truncation user
"""
LONGEST_ID = 64


class _ResponsesTool(Struct):
    type: str


class _ResponsesBody(Struct):
    """The top-level fields of a Responses request that the rules read."""

    model: Annotated[str, Meta(min_length=1)]
    instructions: str | None = None
    tools: list[_ResponsesTool] = []
    max_output_tokens: Annotated[int, Meta(ge=16)] | None = None
    prompt_cache_key: Annotated[str, Meta(max_length=64)] | None = None
    previous_response_id: str | None = None


class _InputText(Struct, tag="input_text"):
    text: str


class _OutputText(Struct, tag="output_text"):
    text: str


class _InputImage(Struct, tag="input_image"):
    image_url: str


class _InputFile(Struct, tag="input_file"):
    filename: str
    file_data: str


_Content: TypeAlias = (
    str | Annotated[list[_InputText | _OutputText | _InputImage | _InputFile], Meta(min_length=1)]
)


class _Item(Struct, kw_only=True, forbid_unknown_fields=True):
    """The fields that every item of `input` may have."""

    id: str | None = None
    status: str | None = None


class _MessageItem(_Item, tag="message"):
    role: Literal["system", "developer", "user", "assistant"]
    content: _Content
    phase: str | None = None


class _CallItem(_Item, tag="function_call"):
    call_id: str
    name: str
    arguments: str


class _CallOutputItem(_Item, tag="function_call_output"):
    call_id: str
    output: _Content


class _ReasoningItem(_Item, tag="reasoning"):
    summary: list[Json]
    content: list[Json] | None = None
    encrypted_content: str | None = None


class _ItemWrapper(Struct):
    """Holds one input item, so that its union of types can be converted as a single type."""

    item: _MessageItem | _CallItem | _CallOutputItem | _ReasoningItem


def read_head(fields: dict[str, Json], prefix: Prefix) -> RequestHead:
    body = shaped(fields, _ResponsesBody, "body")
    if body.previous_response_id:
        raise Refusal(
            f"Previous response with id '{body.previous_response_id}' not found.",
            param="previous_response_id",
            code="previous_response_not_found",
        )
    settings = fields.get("reasoning"), fields.get("text")
    prefix.begin(body.model, "responses", body.prompt_cache_key, settings)
    functions = [
        shaped(fields["tools"][at], Function, f"tools[{at}]")
        for at, tool in enumerate(body.tools)
        if tool.type == "function"
    ]
    tools = add_tools(functions, prefix)
    prefix.add("instructions", body.instructions or "")
    return RequestHead(
        model=body.model,
        system=body.instructions or "",
        tools=tools,
        max_tokens=body.max_output_tokens,
    )


def read_item(value: Json, at: int, prefix: Prefix) -> None:
    path = f"input[{at}]"
    tagged = {"type": "message", **value} if isinstance(value, dict) else value
    item = shaped({"item": tagged}, _ItemWrapper, path).item
    if item.id:
        if f"item {item.id}" in prefix.ids:
            raise Refusal(f"Duplicate item found with id {item.id}.", param="input")
        prefix.ids[f"item {item.id}"] = ""
    match item:
        case _MessageItem():
            _read_message(item, path, prefix)
        case _CallItem():
            call = ScriptedCall(item.name, item.arguments, item.call_id)
            _extend_reply(PromptMessage("assistant", calls=(call,)), prefix)
            add_call(call, LONGEST_ID, path, prefix)
        case _CallOutputItem():
            _read_output(item, path, prefix)
        case _ReasoningItem():
            text = decrypt(prefix.model, item.id or "", item.encrypted_content)
            _extend_reply(PromptMessage("assistant", reasoning=text), prefix)
            prefix.add("reasoning", text)
            prefix.move(last="reasoning", origin=item.id)
        case _:
            assert_never(item)


def finish(head: RequestHead, prefix: Prefix) -> None:
    _check_reasoning_is_followed(prefix)
    _check_no_open_calls(prefix)
    if prefix.position.last == "assistant":
        raise invalid("input", "the last item must not be an assistant message")
    if (window := prefix.rules.window) and prefix.tokens > window:
        raise Refusal(
            "Your input exceeds the context window of this model. "
            "Please adjust your input and try again.",
            param="input",
            code="context_length_exceeded",
            window=window,
        )


def _read_message(message: _MessageItem, path: str, prefix: Prefix) -> None:
    text, media = _read_content(message.role, message.content, f"{path}.content", prefix)
    if message.role == "assistant":
        _extend_reply(PromptMessage("assistant", text), prefix)
        return
    _check_reasoning_is_followed(prefix)
    _check_no_open_calls(prefix)
    role = "system" if message.role == "developer" else message.role
    prefix.messages.append(PromptMessage(role, text, media=media))
    prefix.move(last=role)


def _read_output(output: _CallOutputItem, path: str, prefix: Prefix) -> None:
    _check_reasoning_is_followed(prefix)
    if not prefix.close_call(output.call_id):
        raise Refusal(
            f"No tool call found for function call output with call_id {output.call_id}.",
            param="input",
        )
    label, media = f"output {output.call_id}", tuple[str, ...]()
    if isinstance(text := output.output, str):
        prefix.add(label, text)
    else:
        text, media = _read_content(label, text, f"{path}.output", prefix)
    prefix.messages.append(
        PromptMessage(
            role="tool", text=text, calls=(), tool=prefix.ids[output.call_id], media=media
        )
    )
    prefix.move(last="tool")


def _read_content(
    role: str, content: _Content, path: str, prefix: Prefix
) -> tuple[str, tuple[str, ...]]:
    if isinstance(content, str):
        add_text(role, content, path, prefix)
        return content, ()
    texts, media = [], []
    for part in content:
        if isinstance(part, _OutputText) != (role == "assistant"):
            raise invalid(path, "'output_text' is for assistant messages, which take nothing else")
        if isinstance(part, _InputText | _OutputText):
            add_text(role, part.text, path, prefix)
            texts.append(part.text)
        else:
            url = part.image_url if isinstance(part, _InputImage) else part.file_data
            media.append(
                check_url(url, IMAGES if isinstance(part, _InputImage) else DOCUMENTS, path)
            )
            prefix.add(url, media=1)
    return "\n\n".join(texts), tuple(media)


def _extend_reply(part: PromptMessage, prefix: Prefix) -> None:
    """A model's items in a row are one reply."""
    if prefix.position.last in ("assistant", "reasoning"):
        reply = prefix.messages.pop()
        text, reasoning = reply.text + part.text, reply.reasoning + part.reasoning
        part = PromptMessage("assistant", text, reply.calls + part.calls, reasoning=reasoning)
    else:
        _check_no_open_calls(prefix)
    prefix.messages.append(part)
    prefix.move(last="assistant")


def _check_reasoning_is_followed(prefix: Prefix) -> None:
    if prefix.position.last == "reasoning":
        raise Refusal(
            f"Item '{prefix.position.origin}' of type 'reasoning' was provided without its "
            "required following item.",
            param="input",
        )


def _check_no_open_calls(prefix: Prefix) -> None:
    if open_calls := prefix.position.open_calls:
        raise Refusal(f"No tool output found for function call {open_calls[0]}.", param="input")
