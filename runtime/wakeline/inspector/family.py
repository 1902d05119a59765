"""The tree of subagents that a session belongs to."""

from typing import Self

import msgspec

from wakeline_journal.reader import find
from wakeline.reports.spend import Spend
from wakeline_journal.protocol import Journal
from wakeline_journal.session_info import SessionInfo
from wakeline_journal.session_info import Status

MAX_MEMBERS = 200


class Relative(msgspec.Struct):
    id: str
    number: int
    parent: str | None
    agent: str
    title: str
    status: Status
    owned: bool
    spend: Spend
    """Its own."""
    more: bool
    """Whether it has subagents that are left out."""

    @classmethod
    def of(cls, info: SessionInfo, more: bool) -> Self:
        names = info.id, info.number, info.parent, info.agent, info.overview.title
        return cls(*names, info.status, info.owned, Spend.of(info.overview.tally), more)


async def family(journal: Journal, session: str) -> list[Relative]:
    """Each parent before its children. Where there are too many, the newest are kept."""
    members = await _lineage(journal, session)
    known, relatives = {info.id for info in members}, []
    for info in members:  # which grows
        room = max(0, MAX_MEMBERS - len(members))
        children = await journal.sessions(parent=info.id, limit=room + 1)
        members += [child for child in children[:room] if child.id not in known]
        known.update(child.id for child in children[:room])
        relatives.append(Relative.of(info, len(children) > room))
    return relatives


async def _lineage(journal: Journal, session: str) -> list[SessionInfo]:
    """From the root down. An import may have brought a subagent without its parent."""
    line = [await find(journal, session)]
    while line[0].parent and (parent := await journal.info(line[0].parent)):
        if any(parent.id == info.id for info in line):
            break
        line.insert(0, parent)
    return line
