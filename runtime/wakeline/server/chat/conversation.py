"""Reads a chat completion's request as a history and one new message."""

import base64
import hashlib
import itertools
from typing import Annotated, Any, Literal

import msgspec

from wakeline import Agent, Attachment, InvalidInput

_PROMPTING = "system", "developer"


class ImageUrl(msgspec.Struct):
    url: str


class FileData(msgspec.Struct):
    file_data: str
    filename: str = ""


class TextPart(msgspec.Struct, tag="text"):
    text: str


class ImagePart(msgspec.Struct, tag="image_url"):
    image_url: ImageUrl


class FilePart(msgspec.Struct, tag="file"):
    file: FileData


class LastMessage(msgspec.Struct):
    """The last message of a chat request, which is the one that is delivered."""

    role: Literal["user"]
    content: str | list[TextPart | ImagePart | FilePart]

    @property
    def text(self) -> str:
        if isinstance(self.content, str):
            return self.content
        return "\n".join(part.text for part in self.content if isinstance(part, TextPart))

    @property
    def attachments(self) -> list[Attachment]:
        parts = () if isinstance(self.content, str) else self.content
        return [_attachment(part) for part in parts if not isinstance(part, TextPart)]


class StreamOptions(msgspec.Struct):
    include_usage: bool | None = None


class ResponseFormat(msgspec.Struct):
    type: str


class ChatRequest(msgspec.Struct):
    """The body of a chat completion request.

    Other fields, such as `temperature`, are ignored, since the agent has its own settings.
    """

    model: Annotated[str, msgspec.Meta(description="An agent's name.")]
    messages: Annotated[list[dict[str, Any]], msgspec.Meta(min_length=1)]
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    response_format: ResponseFormat | None = None
    n: int | None = None
    tools: list[Any] | None = None
    functions: list[Any] | None = None
    stop: str | list[str] | None = None
    logprobs: bool | None = None
    audio: dict[str, Any] | None = None

    def check(self, agent: Agent[Any]) -> None:
        """Refuse what the client would rely on, and would not notice that it did not get."""
        wants_json = self.response_format and self.response_format.type != "text"
        for field, is_asked, reason in [
            ("tools", self.tools, "it calls its own"),
            ("functions", self.functions, "it calls its own"),
            ("n", self.n not in (None, 1), "it gives one answer"),
            ("stop", self.stop, "it gives its whole answer"),
            ("logprobs", self.logprobs, "it keeps none"),
            ("audio", self.audio, "it answers in text"),
            ("response_format", wants_json and not agent.output, "it has no output type"),
        ]:
            if is_asked:
                raise InvalidInput(f"agent {agent.name!r} takes no `{field}`: {reason}")

    def history(self) -> list[dict[str, Any]]:
        """All but the last message, with the client's system prompt after its first message.

        At the start, it would be imported as a prompt, which the agent's own then replaces.
        """
        earlier = self.messages[:-1]
        prompt = list(itertools.takewhile(lambda each: each.get("role") in _PROMPTING, earlier))
        rest = earlier[len(prompt) :]
        place = next((n for n, each in enumerate(rest, 1) if each.get("role") == "user"), len(rest))
        return [*rest[:place], *prompt, *rest[place:]]

    def last(self) -> LastMessage:
        try:
            last = msgspec.convert(self.messages[-1], LastMessage)
        except msgspec.ValidationError as error:
            raise InvalidInput(
                f"the last message must be the user's, of text, images and files: {error}"
            ) from None
        if not (last.text.strip() or last.attachments):  # before its history is stored
            raise InvalidInput("a message may not be blank")
        return last


def _attachment(part: ImagePart | FilePart) -> Attachment:
    if isinstance(part, ImagePart):
        return Attachment(_data_of(part.image_url.url))
    return Attachment(_data_of(part.file.file_data), part.file.filename)


def _data_of(url: str) -> bytes:
    head, _, encoded = url.partition(",")
    if not (head.startswith("data:") and head.endswith(";base64")):
        raise InvalidInput("an image or a file must be a base64 data: URL; no other is fetched")
    try:
        return base64.b64decode(encoded, validate=True)
    except ValueError as error:
        raise InvalidInput(f"a data: URL is not base64: {error}") from None


def stem_of(chat: ChatRequest, session: str | None, key: str | None) -> str:
    content = msgspec.json.encode([session, key, chat.model, chat.messages])
    return f"chat-{hashlib.sha256(content).hexdigest()[:20]}"
