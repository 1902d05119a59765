"""Request bodies and their parts, written from the vendors' references."""

import base64
import json

DIALECTS = ["chat", "responses", "anthropic"]
PATHS = {"chat": "/chat/completions", "responses": "/responses", "anthropic": "/messages"}
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(16)).decode()
PDF = base64.b64encode(b"%PDF-1.7\n").decode()
SCHEMA = {"type": "object"}


def body(dialect, *items, **fields):
    array = "input" if dialect == "responses" else "messages"
    limit = {"max_tokens": 1000} if dialect == "anthropic" else {}
    return json.dumps({"model": "m", "stream": True, **limit, **fields, array: items}).encode()


def words(tokens, letter="w"):
    return letter * 4 * tokens


def user(content="Hello."):
    return {"role": "user", "content": content}


def assistant(content="Hi."):
    return {"role": "assistant", "content": content}


def text(value, ttl=None):
    mark = {"cache_control": {"type": "ephemeral", "ttl": ttl}} if ttl else {}
    return {"type": "text", "text": value, **mark}


def tool(dialect, name="look", schema=SCHEMA):
    return {
        "chat": {"type": "function", "function": {"name": name, "parameters": schema}},
        "responses": {"type": "function", "name": name, "parameters": schema},
        "anthropic": {"name": name, "input_schema": schema},
    }[dialect]


def calls(dialect, *ids, name="look", arguments="{}"):
    """The items of one reply that makes these calls."""
    function = {"name": name, "arguments": arguments}
    if dialect == "responses":
        return [{"type": "function_call", "call_id": id, **function} for id in ids]
    if dialect == "chat":
        made = [{"id": id, "type": "function", "function": function} for id in ids]
        return [{"role": "assistant", "content": None, "tool_calls": made}]
    given = {} if arguments == "{}" else arguments
    return [assistant([{"type": "tool_use", "id": id, "name": name, "input": given} for id in ids])]


def results(dialect, *ids, output="found"):
    if dialect == "responses":
        return [{"type": "function_call_output", "call_id": id, "output": output} for id in ids]
    if dialect == "chat":
        return [{"role": "tool", "tool_call_id": id, "content": output} for id in ids]
    return [user([{"type": "tool_result", "tool_use_id": id, "content": output} for id in ids])]


def step(dialect, *ids, **call):
    return [*calls(dialect, *ids, **call), *results(dialect, *ids)]


def image(dialect, data=PNG, media_type="image/png"):
    url = f"data:{media_type};base64,{data}"
    source = {"type": "base64", "media_type": media_type, "data": data}
    return {
        "chat": {"type": "image_url", "image_url": {"url": url}},
        "responses": {"type": "input_image", "image_url": url},
        "anthropic": {"type": "image", "source": source},
    }[dialect]


def pdf(dialect, data=PDF):
    file = {"filename": "a.pdf", "file_data": f"data:application/pdf;base64,{data}"}
    source = {"type": "base64", "media_type": "application/pdf", "data": data}
    return {
        "chat": {"type": "file", "file": file},
        "responses": {"type": "input_file", **file},
        "anthropic": {"type": "document", "source": source},
    }[dialect]
