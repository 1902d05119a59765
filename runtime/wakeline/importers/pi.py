"""Reads the session files of the pi coding agent, versions 1 to 3."""

from collections.abc import Iterable, Sequence

import attrs
import msgspec

from wakeline.importers import pi_entries
from wakeline.importers.turns import (
    DiscardedReply,
    ForeignConversation,
    ModelCall,
    ReplyTurn,
    ResultTurn,
    SummaryTurn,
    Turn,
    UserTurn,
    attachment_of,
    foreign_target,
)
from wakeline.providers.presets import PRESETS, claude_cache_minimum
from wakeline_actors.sanitize import NO_SECRETS
from wakeline_actors.tools.attachment import Attachment
from wakeline_actors.tools.protocol import ToolOutput
from wakeline_journal.errors import InvalidInput
from wakeline_journal.records import (
    IMPORTED,
    Caching,
    Json,
    Money,
    Opaque,
    Outcome,
    Part,
    Stop,
    Target,
    Text,
    ToolCall,
    Usage,
    codec,
)

_VERSION = 3
_UNKNOWN = foreign_target(IMPORTED, "unknown")
_DIALECTS = {"anthropic-messages": "anthropic", "openai-responses": "responses"}
_ENDINGS = {"aborted": Outcome.CANCELLED, "error": Outcome.FAILED}


def is_pi_header(value: Json) -> bool:
    return isinstance(value, dict) and value.get("type") == "session"


def read_pi_session(lines: Iterable[tuple[int, Json]]) -> tuple[str | None, ForeignConversation]:
    """The session's id and its history, from each line's number and value.

    Of a tree, the branch that ends at the last entry is read. The others leave only their cost.
    """
    numbered = [(number, _entry(number, value)) for number, value in lines]
    entries = [entry for _, entry in numbered]
    if entries[0].version > _VERSION:
        raise InvalidInput(f"it has pi's format {entries[0].version}; {_VERSION} is the last known")
    builder, branch = _TurnBuilder(), _branch(entries)
    for index, (number, entry) in enumerate(numbered):
        try:
            builder.take(index, entry, on_branch=index in branch)
        except InvalidInput as error:
            raise InvalidInput(f"line {number}: {error}") from None
    began = min(entry.timestamp for entry in entries).timestamp()
    return entries[0].id, ForeignConversation(builder.turns, began=began)


def _entry(number: int, value: Json) -> pi_entries.PiEntry:
    try:
        return msgspec.convert(NO_SECRETS.clean_json(value), pi_entries.PiEntry)
    except (InvalidInput, msgspec.ValidationError) as error:
        raise InvalidInput(f"line {number}: {error}") from None


def _branch(entries: Sequence[pi_entries.PiEntry]) -> set[int]:
    """The positions of the last entry and its ancestors. The first version has no tree."""
    if entries[0].version == 1:
        return set(range(len(entries)))
    branch, wanted = set(), entries[-1].id
    for index in range(len(entries) - 1, 0, -1):
        if entries[index].id == wanted:
            branch.add(index)
            if (wanted := entries[index].parent_id) is None:
                return branch
    if branch:
        raise InvalidInput(f"the entry {wanted!r} is missing, and later ones follow from it")
    return branch


@attrs.define
class _TurnBuilder:
    """Converts the entries of a pi session into turns. It must be given them in order."""

    turns: list[Turn] = attrs.field(factory=list)
    _positions: dict[str | int | None, int] = attrs.field(factory=dict)
    """The position in `turns` of each entry's first turn, by the entry's id and by its index."""
    _messages: list[int] = attrs.field(factory=list)
    """The position in `turns` of each message on the branch."""
    _target: Target = _UNKNOWN

    def take(self, index: int, entry: pi_entries.PiEntry, *, on_branch: bool) -> None:
        if entry.type == "session" and index:
            raise InvalidInput("a second session begins here; import each from its own file")
        if entry.type == "message" and entry.message is None:
            raise InvalidInput("the entry has no `message`")
        self._positions[index] = self._positions[entry.id] = len(self.turns)
        if on_branch and entry.message is not None:
            self._messages.append(len(self.turns))
        time, spent = entry.timestamp.timestamp(), self._spent(entry)
        turn = self._turn(entry, spent, time) if on_branch else None
        self.turns += [turn] if turn else []
        if spent and spent.usage and not isinstance(turn, ReplyTurn | SummaryTurn):
            reason = "it served a tool or a summary" if on_branch else "its branch was left"
            self.turns.append(DiscardedReply(spent, reason, time))

    def _spent(self, entry: pi_entries.PiEntry) -> ModelCall | None:
        message = entry.message
        if isinstance(message, pi_entries.PiAssistantMessage):
            self._target = _target(message)
            began = min(message.timestamp / 1000, entry.timestamp.timestamp())
            return _counted(self._target, message.usage, began)
        usage = message.usage if isinstance(message, pi_entries.PiToolResult) else entry.usage
        return _counted(self._target, usage, None) if usage else None

    def _turn(self, entry: pi_entries.PiEntry, spent: ModelCall | None, time: float) -> Turn | None:
        match entry.message or entry.type:
            case pi_entries.PiUserMessage(content=content):
                return UserTurn(*_content(content), time=time)
            case pi_entries.PiAssistantMessage() as message if spent:
                return _reply(message, spent, time)
            case pi_entries.PiToolResult() as result:
                output = ToolOutput(*_content(result.content), error=result.is_error)
                return ResultTurn(
                    label=result.tool_call_id, tool=result.tool_name, output=output, time=time
                )
            case pi_entries.PiShellRun(exclude_from_context=False) as ran:
                return UserTurn(
                    text=_transcript(ran), attachments=(), source="the user's shell", time=time
                )
            case pi_entries.PiCustomMessage(content=content):
                return UserTurn(*_content(content), "an extension", time)
            case "custom_message":
                return UserTurn(*_content(entry.content), "an extension", time)
            case "branch_summary":
                return UserTurn(
                    text=entry.summary,
                    attachments=(),
                    source="the summary of a branch that was left",
                    time=time,
                )
            case "compaction":
                return SummaryTurn(
                    summary=entry.summary, kept=self._first_kept(entry), spent=spent, time=time
                )
        return None

    def _first_kept(self, entry: pi_entries.PiEntry) -> int:
        if entry.retained_tail is not None:
            kept = self._messages[max(0, len(self._messages) - len(entry.retained_tail)) :]
            return kept[0] if kept else len(self.turns)
        key = entry.first_kept_entry_id or entry.first_kept_entry_index
        return self._positions.get(key, len(self.turns)) if key else len(self.turns)


def _transcript(ran: pi_entries.PiShellRun) -> str:
    notes = []
    if ran.truncated:
        notes.append("[the output was cut]")
    if ran.cancelled:
        notes.append("[cancelled]")
    if ran.exit_code:
        notes.append(f"[exit code {ran.exit_code}]")
    return "\n".join(filter(None, [f"$ {ran.command}", ran.output, *notes]))


def _target(message: pi_entries.PiAssistantMessage) -> Target:
    target = foreign_target(message.provider, message.model, _DIALECTS.get(message.api, "chat"))
    caching = PRESETS[message.provider].caching if message.provider in PRESETS else None
    if target.dialect == "anthropic":
        caching = Caching(minimum=claude_cache_minimum(message.model), breakpoints=True)
    return msgspec.structs.replace(target, caching=caching)


def _counted(target: Target, given: pi_entries.PiUsage | None, began: float | None) -> ModelCall:
    """Convert pi's usage and cost. All zeros mean that the provider reported no usage to pi."""
    usage = given and Usage(given.input, given.cache_read, given.cache_write, output=given.output)
    if not (given and usage and usage.total):
        return ModelCall(target, began=began)
    if given.cost and not (given.cost.total.is_finite() and given.cost.total >= 0):
        raise InvalidInput(f"a cost must be 0 or more; got {given.cost.total}")
    return ModelCall(
        target=target,
        usage=usage,
        cost=Money(given.cost.total) if given.cost else None,
        began=began,
    )


def _reply(message: pi_entries.PiAssistantMessage, spent: ModelCall, time: float) -> ReplyTurn:
    labels = tuple(part.id for part in message.content if isinstance(part, pi_entries.PiToolCall))
    stop = Stop.LENGTH if message.stop_reason == "length" else Stop.END
    outcome = _ENDINGS.get(message.stop_reason)
    broke_off = outcome and (outcome, message.error_message or message.stop_reason)
    return ReplyTurn(
        spent=spent,
        parts=tuple(map(_part, message.content)),
        labels=labels,
        stop=stop,
        time=time,
        broke_off=broke_off or None,
    )


def _part(part: pi_entries.PiText | pi_entries.PiThinking | pi_entries.PiToolCall) -> Part:
    match part:
        case pi_entries.PiText():
            return Text(part.text)
        case pi_entries.PiThinking():
            return Opaque({"type": "thinking", "thinking": part.thinking})
        case pi_entries.PiToolCall():
            return ToolCall(part.name, codec.encode(part.arguments or {}).decode())


def _content(content: pi_entries.Content) -> tuple[str, tuple[Attachment, ...]]:
    if isinstance(content, str):
        return content, ()
    text = "\n\n".join(part.text for part in content if isinstance(part, pi_entries.PiText))
    return text, tuple(
        attachment_of(part.data) for part in content if isinstance(part, pi_entries.PiImage)
    )
