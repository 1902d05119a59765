"""Makes a new session of a conversation from elsewhere."""

import logging
from collections.abc import Collection, Mapping, Sequence

import trio

from wakeline.importers.openai_chat import listed, read_request
from wakeline.importers.recorder import Recorder
from wakeline.importers.turns import ForeignConversation
from wakeline_actors.sanitize import Secrets
from wakeline_actors.session.blueprint import new_nonce
from wakeline_actors.session.offline_writer import open_new_session
from wakeline_journal.errors import SessionExists
from wakeline_journal.protocol import Journal
from wakeline_journal.records import Json, SessionOpened
from wakeline_journal.write_types import Draft

log = logging.getLogger("wakeline")


async def record_messages(
    journal: Journal,
    messages: Sequence[Mapping[str, Json]],
    session_id: str,
    agent_name: str,
    context: Mapping[str, Json],
    secrets: Secrets,
    now: float,
) -> None:
    """Write a list of messages as a new session, which shows and can be continued like any other.

    Raises InvalidInput, naming the message, or SessionExists. Either way nothing is stored.
    """
    history = read_request({"messages": messages})
    await record_history(journal, history, session_id, agent_name, context, secrets, now)
    warn_of_ignored(history.ignored)


async def record_history(
    journal: Journal,
    history: ForeignConversation,
    session: str,
    agent: str,
    context: Mapping[str, Json],
    secrets: Secrets,
    now: float,
) -> None:
    """Write a conversation as a new session, which appears atomically and at rest.

    Turns that have no time of their own get `now`.
    """
    if await journal.info(session):
        raise SessionExists(session)
    began = round(history.began or now, 3)
    async with open_new_session(journal, session, Draft(agent, dict(context), began)) as writer:
        writer.advance(began)
        writer.write(SessionOpened(agent, new_nonce(), dict(context) or None))
        recorder = Recorder(writer, history, secrets)
        for position, turn in enumerate(history.turns):
            recorder.take(turn)
            await writer.pace()
            if position % 100 == 0:
                await trio.lowlevel.checkpoint()
        recorder.finish()


def warn_of_ignored(keys: Collection[str]) -> None:
    if keys:
        log.warning("these keys held something, and were not imported: %s", listed(keys))
