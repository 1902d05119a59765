"""How many tokens each prompt slot and tool took, and which tools were never called."""

from collections import Counter

import msgspec

from wakeline.bridge.journals import on_any_loop
from wakeline.reports.charges import Charges
from wakeline.reports.periods import ALWAYS, Period
from wakeline_journal.protocol import Journal
from wakeline_journal.reader import TEXT_PAGE, find, referenced, scan
from wakeline_journal.records import LedgerLine, ModelReturned, Rent, ToolCall
from wakeline_journal.session_info import Incarnation, SessionInfo

_TOOL = "tool:"


class SurfaceRent(msgspec.Struct, frozen=True):
    """The tokens that one prompt slot or tool definition took of a session's requests."""

    surface: str
    est_tokens: int
    """Its estimated size in the last request that carried it."""
    requests: int
    total_tokens: int
    """The sum of its estimates over those requests."""
    share: float
    """Its share of all the input tokens."""
    calls: int | None
    """How often the model called it. None if it is not a tool."""


class RentReport(msgspec.Struct, frozen=True):
    """What each prompt slot and tool took of a session's input tokens."""

    session: str
    requests: int
    input: int
    """Their tokens, as counted or else as estimated."""
    surfaces: tuple[SurfaceRent, ...]
    """Those that took the most tokens come first."""
    unused: tuple[str, ...]
    """The tools that were in every request for a reply, and were never called."""


@on_any_loop
async def rent(journal: Journal, session: str, *, period: Period = ALWAYS) -> RentReport:
    """Report on the session's own metered requests, except those that were refused at no charge."""
    info, totals = await find(journal, session), _RentTotals()
    written, lines = 0, tuple[LedgerLine, ...]()
    async for charge in Charges(journal, info):
        paid, is_free = charge.rent, charge.usage and not charge.usage.total
        if not paid or is_free or charge.inherited or charge.called.time not in period:
            continue
        if not isinstance(paid.ledger, int):
            written, lines = paid.seq, paid.ledger
        elif paid.ledger != written:
            written, lines = paid.ledger, await _ledger_at(journal, info.incarnation, paid.ledger)
        totals.add(paid, lines)
    return totals.report(session, await _calls(journal, info, period))


class _RentTotals:
    """Adds up the ledger lines of a session's requests, for each surface."""

    def __init__(self) -> None:
        self._requests = self._replies = self._input = 0
        self._latest: dict[str, int] = {}
        self._carried = Counter[str]()
        self._in_replies = Counter[str]()
        self._tokens = Counter[str]()

    def add(self, paid: Rent, lines: tuple[LedgerLine, ...]) -> None:
        is_reply = paid.purpose == "reply"
        self._requests += 1
        self._replies += is_reply
        self._input += paid.context
        for line in lines:
            self._latest[line.surface] = line.est_tokens
            self._carried[line.surface] += 1
            self._in_replies[line.surface] += is_reply
            self._tokens[line.surface] += line.est_tokens

    def report(self, session: str, calls: Counter[str]) -> RentReport:
        surfaces = tuple(
            SurfaceRent(
                surface=name,
                est_tokens=self._latest[name],
                requests=self._carried[name],
                total_tokens=tokens,
                share=tokens / max(self._input, tokens),
                calls=calls[name] if name.startswith(_TOOL) else None,
            )
            for name, tokens in self._tokens.most_common()
        )
        unused = tuple(
            each.surface.removeprefix(_TOOL)
            for each in surfaces
            if each.calls == 0 and 0 < self._replies == self._in_replies[each.surface]
        )
        return RentReport(
            session=session,
            requests=self._requests,
            input=self._input,
            surfaces=surfaces,
            unused=unused,
        )


async def _ledger_at(journal: Journal, session: Incarnation, seq: int) -> tuple[LedgerLine, ...]:
    ledger = (await referenced(journal, session, seq, Rent)).ledger
    return () if isinstance(ledger, int) else ledger


async def _calls(journal: Journal, info: SessionInfo, period: Period) -> Counter[str]:
    """Count the calls of each tool.

    They are read from the replies, since a call that was denied or had bad arguments never starts.
    """
    calls, after = Counter[str](), info.overview.forked_at
    async for reply in scan(journal, info.incarnation, ModelReturned, after, size=TEXT_PAGE):
        if reply.purpose == "reply" and reply.time in period:
            calls.update(_TOOL + part.name for part in reply.parts if isinstance(part, ToolCall))
    return calls
