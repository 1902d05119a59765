"""The tree of subagents that a session belongs to."""

from typing import Self

import msgspec

from wakeline.reports.spend import Spend
from wakeline_journal import reader
from wakeline_journal.protocol import Journal
from wakeline_journal.reader import find
from wakeline_journal.session_info import SessionInfo, Status

MAX_MEMBERS = 200


class Relative(msgspec.Struct):
    """One session in a tree of subagents."""

    id: str
    number: int
    parent: str | None
    agent: str
    title: str
    status: Status
    owned: bool
    spend: Spend
    """What this session spent, without its subagents."""
    more: bool
    """Whether it has subagents that are left out."""

    @classmethod
    def of(cls, info: SessionInfo, more: bool) -> Self:
        return cls(
            id=info.id,
            number=info.number,
            parent=info.parent,
            agent=info.agent,
            title=info.overview.title,
            status=info.status,
            owned=info.owned,
            spend=Spend.of(info.overview.tally),
            more=more,
        )


async def family(journal: Journal, session: str) -> list[Relative]:
    """List the tree that a session is in, parents first.

    Where there are too many sessions, the newest are kept.
    """
    lineage = await _lineage(journal, session)
    members, incomplete = {info.id: info for info in lineage}, set[str | None]()

    def has_room(child: SessionInfo) -> bool:
        if len(members) >= MAX_MEMBERS and child.id not in members:
            incomplete.add(child.parent)
            return False
        return True

    async for info in reader.family(journal, lineage[0], only=has_room):
        members[info.id] = info
    return [Relative.of(info, info.id in incomplete) for info in members.values()]


async def _lineage(journal: Journal, session: str) -> list[SessionInfo]:
    """The session and its ancestors, from the root down.

    An import may have brought in a subagent without its parent.
    """
    line = [await find(journal, session)]
    while line[0].parent and (parent := await journal.info(line[0].parent)):
        if any(parent.id == info.id for info in line):
            break
        line.insert(0, parent)
    return line
