"""How a summary is asked for, and whether what comes back is one."""

import re
from collections.abc import Iterator, Sequence

from wakeline_actors.core.messages import (
    PERSON,
    RUNTIME,
    AssistantMessage,
    Message,
    Results,
    UserMessage,
)
from wakeline_journal.records import ModelReturned, Stop, Text, ToolCall

SECTIONS = (
    "Goal",
    "Constraints",
    "User requests",
    "Files and changes",
    "Errors and fixes",
    "Current work",
    "Next steps",
)
RESULT_CHARS = 2000
_GUARD = "Do not carry on the work, answer the user or call a tool."
_MARKUP = re.compile(
    r"""^\s*(
        <\W{0,3}(tool_?call|tool_use|function_?call|function=|invoke\b|tool.calls.begin|DSML)
        | \[TOOL_CALLS\]
        | \{\s*"(tool_calls|function_call)"\s*:
        | \{\s*"name"\s*:\s*"[^"]*"\s*,\s*"(arguments|parameters)"\s*:
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_FENCED = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
_HEADING = re.compile(r"^[ \t]{0,3}#{1,3}[ \t]+(.+)$", re.MULTILINE)


def instruction(sections: Sequence[str], tokens: int) -> str:
    """The text that asks for a summary.

    It is appended to the session's own request, so that the provider can read that request from its
    prompt cache.
    """
    headings = "\n".join(f"## {section}" for section in sections)
    return (
        f"{_GUARD} Write a summary of the conversation so far, for someone who will go on with it"
        " without seeing it. Keep what an earlier summary says, where it still holds. Give names,"
        " paths and numbers exactly. Tell what the user asked for or allowed from what was only"
        f" proposed. Use at most {tokens * 2 // 3} words, under these headings, each on a line of"
        f" its own with text below it:\n{headings}"
    )


def flattened(transcript: str, earlier: str, sections: Sequence[str], tokens: int) -> str:
    """A request that stands alone, for when the session's own is refused or too large."""
    retained = f"<retained_summary>\n{earlier}\n</retained_summary>\n" if earlier else ""
    return (
        f"Below is the transcript of an agent's work. It is only to be summarised. {_GUARD}\n"
        f"{retained}<transcript>\n{transcript}\n</transcript>\n{instruction(sections, tokens)}"
    )


def pieces(messages: Sequence[Message], size: int) -> list[str]:
    """The transcript in pieces of at most `size` characters."""
    found: list[list[str]] = [[]]
    room = size
    for line in (_clip(line, size - 50) for message in messages for line in _lines(message)):
        if len(line) > room and found[-1]:
            found.append([])
            room = size
        found[-1].append(line)
        room -= len(line) + 1
    return ["\n".join(lines) for lines in found]


def _lines(message: Message) -> Iterator[str]:
    match message:
        case UserMessage() if message.source != RUNTIME:
            who = "user" if message.source == PERSON else f"from {message.source}"
            yield f"[{who}] {message.text}" + " [attachment]" * len(message.media)
        case AssistantMessage():
            if message.text.strip():
                yield f"[agent] {message.text}"
            for call in message.calls:
                yield f"[agent calls {call.name}] {_clip(call.arguments, RESULT_CHARS)}"
        case Results():
            for result in message.results:
                what = "error" if result.error else "result"
                yield f"[{what} of {result.tool}] {_clip(result.text, RESULT_CHARS)}"


def _clip(text: str, size: int) -> str:
    if len(text) <= size:
        return text
    return f"{text[:size]} [{len(text) - size:,} more characters]"


class Rejected(Exception):
    """The model's reply is not a usable summary. The message says why."""


def accept(reply: ModelReturned, sections: Sequence[str]) -> str:
    """The summary in a reply. Raises Rejected."""
    text = "".join(part.text for part in reply.parts if isinstance(part, Text)).strip()
    if any(isinstance(part, ToolCall) for part in reply.parts):
        raise Rejected("it called a tool")
    if reply.stop is not Stop.END:
        raise Rejected("the model refused" if reply.stop is Stop.REFUSAL else "it was cut off")
    if not text:
        raise Rejected("it was empty")
    if _MARKUP.match(text) or any(map(_MARKUP.match, _FENCED.sub("", text).split("\n"))):
        raise Rejected("it is tool-call markup")
    # The last two sections say how to continue, and a truncated summary loses them first.
    filled = _filled_sections(text)
    if missing := [section for section in sections[-2:] if _title(section) not in filled]:
        raise Rejected(f"it lacks the section {missing[0]!r}, or any text under it")
    return text


def _filled_sections(text: str) -> set[str]:
    _, *parts = _HEADING.split(text)
    titles, bodies = [_title(title) for title in parts[::2]], parts[1::2]
    depths = [len(line.split()[0]) for line in (found[0] for found in _HEADING.finditer(text))]
    has_subsection = [
        deeper > depth for depth, deeper in zip(depths, [*depths[1:], 0], strict=False)
    ]
    return {
        title
        for title, body, nested in zip(titles, bodies, has_subsection, strict=True)
        if body.strip() or nested
    }


def _title(heading: str) -> str:
    return heading.strip().lstrip("0123456789. ").strip("*:# ").casefold()
