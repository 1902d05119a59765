"""A request as a script sees it, whatever the dialect."""

import json
from typing import Literal

import attrs

from wakeline_journal.records import Json


@attrs.frozen
class ScriptedCall:
    """A call of a tool. `arguments` is raw text, so it may be anything a model could write."""

    name: str
    arguments: str = "{}"
    id: str | None = attrs.field(default=None, eq=False)
    """The id on the wire. In a reply, None lets the provider make one."""

    @property
    def input(self) -> Json:
        """The arguments, decoded."""
        return json.loads(self.arguments)


def call(name: str, /, **arguments: Json) -> ScriptedCall:
    """A reply that calls the tool `name`."""
    return ScriptedCall(name, json.dumps(arguments, ensure_ascii=False, separators=(",", ":")))


@attrs.frozen
class PromptMessage:
    """One message of a request, in a form that is the same for every dialect."""

    role: Literal["user", "assistant", "tool", "system"]
    text: str = ""
    calls: tuple[ScriptedCall, ...] = ()
    tool: str | None = None
    """For a result, the name of the tool that gave it."""
    media: tuple[str, ...] = ()
    """The media type of each attachment."""
    reasoning: str = ""
    """The reasoning that was sent back with a reply."""


@attrs.frozen
class Prompt:
    """The request that a script is asked to answer, in the same form for every dialect."""

    model: str = ""
    system: str = ""
    tools: tuple[str, ...] = ()
    messages: tuple[PromptMessage, ...] = ()
    """Each result is a message of its own."""
    tokens: int = 0

    @property
    def last(self) -> PromptMessage:
        return self.messages[-1]

    @property
    def user_text(self) -> str:
        """The text of the latest user message."""
        return next((m.text for m in reversed(self.messages) if m.role == "user"), "")

    @property
    def results(self) -> tuple[PromptMessage, ...]:
        """The results of the latest reply's calls."""
        return tuple(m for m in self._since("assistant") if m.role == "tool")

    @property
    def turns(self) -> int:
        """The number of user messages."""
        return [m.role for m in self.messages].count("user")

    @property
    def replies(self) -> int:
        """The number of assistant messages."""
        return [m.role for m in self.messages].count("assistant")

    @property
    def replies_since_user(self) -> int:
        return [m.role for m in self._since("user")].count("assistant")

    def _since(self, role: str) -> tuple[PromptMessage, ...]:
        for at in range(len(self.messages), 0, -1):
            if self.messages[at - 1].role == role:
                return self.messages[at:]
        return self.messages
