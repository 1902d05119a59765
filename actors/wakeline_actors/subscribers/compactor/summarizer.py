"""Gets a summary from a model: with the session's own request if it can, else piece by piece."""

from wakeline_actors.core.compaction import summary
from wakeline_actors.core.compaction.budget import ASSUMED_WINDOW, budget_of, policy_of, window_of
from wakeline_actors.core.compaction.summary import Rejected
from wakeline_actors.core.limits import spending_limit
from wakeline_actors.model.requests import Ask
from wakeline_actors.model.route import NoRoute
from wakeline_actors.subscribers.compactor.port import CompactorPort
from wakeline_journal.records import Cut, Fault, ModelReturned

_MAX_PIECES = 16
_MIN_PIECE_CHARS = 500


class CannotAsk(Exception):
    """No attempt can be made now, through no fault of the compactor."""

    def __init__(self, reason: str, detail: str = "") -> None:
        super().__init__(reason, detail)


class Summarizer:
    """Writes one summary, with as many requests as that takes."""

    def __init__(self, session: CompactorPort, cut: Cut, most: int) -> None:
        self._most = most
        self._session = session
        self._state = state = session.state
        self._cut = cut
        self._budget = budget_of(state)
        self._own_model = policy_of(state).own_model
        self._sections = policy_of(state).sections or summary.SECTIONS
        assert state.definition
        self._definition = definition = state.definition
        self._targets = [len(definition.targets) - 1] if self._own_model else definition.chain
        self.author = ""

    async def write(self, failures: int) -> str:
        """Raises Rejected or CannotAsk."""
        if failures:
            await self._session.back_off(failures)
        tokens = self._budget.summary // min(1 + failures, 2)  # the last may have been too long
        text = summary.instruction(self._sections, tokens)
        if not failures and self._can_continue(text):
            return await self._ask(Ask(text, most=self._most))
        conversation = self._state.conversation
        written = conversation.past.summary
        for piece in self._pieces():
            text = summary.flattened(piece, written, self._sections, tokens)
            written = await self._ask(Ask(text, alone=True, most=self._most))
        return written

    def _can_continue(self, text: str) -> bool:
        """Whether the summary can be asked for at the end of the session's own request.

        It cannot for an agent with an output type, whose prompt demands JSON.
        """
        conversation, budget = self._state.conversation, self._budget
        needed = conversation.tokens + conversation.estimate(len(text))
        return not (
            self._own_model
            or self._definition.output
            or needed + max(budget.summary, budget.headroom) > budget.window
            or (budget.max_bytes and conversation.size > budget.max_bytes * 0.95)
            or (self._state.run and self._state.run.overflow)
        )

    def _pieces(self) -> list[str]:
        conversation, budget = self._state.conversation, self._budget
        target = self._targets[0] if self._own_model else self._state.target
        window = window_of(self._state, target) or ASSUMED_WINDOW
        reply = self._definition.targets[target].settings.max_tokens or 0
        free = window - budget.summary - max(budget.summary, min(reply, window // 3))
        frame = len(summary.flattened("", "", self._sections, budget.summary))
        size = (
            min(int(free * conversation.chars_per_token * 0.8), budget.max_bytes or 2**62) - frame
        )
        messages = conversation.messages[conversation.past.messages : self._cut.messages]
        found = summary.pieces(messages, max(size, _MIN_PIECE_CHARS))
        if len(found) > _MAX_PIECES:
            gap = f"[{len(found) - _MAX_PIECES} long stretches of work are left out here]\n"
            found = [found[0], gap + found[1 - _MAX_PIECES], *found[2 - _MAX_PIECES :]]
        return found

    async def _ask(self, ask: Ask) -> str:
        state, failure = self._state, None
        next_attempt = self._session.ask_models(self._targets, ask)
        while True:
            if state.conversation.generation != self._cut.generation:
                raise CannotAsk("stale")
            if limit := state.run and spending_limit(state, state.run):
                raise CannotAsk("limit", limit)
            try:
                ended, self.author = await next_attempt()
            except NoRoute as cause:
                if failure is None:
                    raise CannotAsk("no_model", str(cause)) from None
                raise Rejected(f"the call failed: {failure.message}") from None
            if isinstance(ended, ModelReturned):
                return summary.accept(ended, self._sections)
            if ended.fault not in (Fault.RETRYABLE, Fault.THROTTLED):
                raise Rejected(f"the call failed: {ended.message}")
            failure = ended
