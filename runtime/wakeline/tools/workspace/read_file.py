"""`read`: a page of numbered lines, or an attachment."""

from wakeline.tools.workspace.boundary import WorkspacePath, is_binary
from wakeline_actors.tools.attachment import Attachment, media_type_of
from wakeline_actors.tools.protocol import ToolError, ToolOutput
from wakeline_journal.errors import InputTooLarge

MAX_PAGE_CHARS = 24_000
MAX_LINE_CHARS = 2000


def read_file(place: WorkspacePath, first: int, limit: int) -> ToolOutput:
    data = place.read_bytes()
    if media_type := media_type_of(data):
        try:
            attachment = Attachment(data, place.path.name)
        except InputTooLarge as error:
            raise ToolError(str(error)) from None
        return ToolOutput(f"{place}: {media_type}, {len(data):,} bytes", (attachment,))
    if is_binary(data):
        raise ToolError(f"{place} is a binary file of {len(data):,} bytes, not UTF-8 text.")
    if not (text := place.visible(data)):
        return ToolOutput(f"[{place} is empty]")
    return ToolOutput(_page(text.removesuffix("\n"), first, limit))


def _page(text: str, first: int, limit: int) -> str:
    total = text.count("\n") + 1
    if first > total:
        raise ToolError(f"The file ends at line {total}.")
    end = min(first - 1 + min(limit, MAX_PAGE_CHARS), total)
    shown: list[str] = []
    room = MAX_PAGE_CHARS
    for number, line in enumerate(text.split("\n", end)[first - 1 : end], first):
        numbered = f"{number}\t{_shortened(line)}"
        if (room := room - len(numbered) - 1) < 0:
            break
        shown.append(numbered)
    if (last := first + len(shown) - 1) < total:
        shown.append(f"[lines {first} to {last} of {total}; line={last + 1} reads on]")
    return "\n".join(shown)


def _shortened(line: str) -> str:
    if len(line) <= MAX_LINE_CHARS:
        return line
    return f"{line[:MAX_LINE_CHARS]}[… {len(line) - MAX_LINE_CHARS:,} more characters]"
