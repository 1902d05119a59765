"""What tests of sessions share: a journal for virtual time, and ways to look at records."""

import contextlib
import functools

import trio

import wakeline
from wakeline.testing import ScriptedModel
from wakeline_actors.session.offline_writer import open_new_session
from wakeline_journal.reader import pages
from wakeline_journal.sqlite.database import SqliteDatabase
from wakeline_journal.storage.journal import open_sql_journal
from wakeline_journal.write_types import Draft

EPOCH = 1_800_000_000.0


async def inline(work, *args, **options):
    """A virtual clock would race ahead of a thread."""
    await trio.lowlevel.cancel_shielded_checkpoint()
    return work(*args)


def virtual_now():
    return EPOCH + trio.current_time()


@contextlib.asynccontextmanager
async def open_virtual(db, *agents, **options):
    """A runtime on real SQLite, for a test with `autojump_clock`."""
    async with (
        open_sql_journal(functools.partial(SqliteDatabase, db), inline) as journal,
        wakeline.open_runtime(*agents, journal=journal, clock=virtual_now, **options) as runtime,
    ):
        yield runtime


def of_kind(records, *kinds):
    return [record for record in records if record.kind in kinds]


async def kinds_in(session, *kinds):
    return of_kind(await session.records(), *kinds)


async def results_of(session):
    return [message.text for message in await session.messages() if message.role == "tool"]


async def until(session, kind, count=1):
    """The `count`th record of a kind, once it is durable."""
    async for event in session.follow():
        count -= event.kind == kind
        if not count:
            return event


async def copy_prefix(journal, source, length, target):
    """A session as a crash would have left `source` after `length` records."""
    info = await journal.info(source)
    draft = Draft(info.agent, info.context, info.created)
    async with open_new_session(journal, target, draft, due=0.0) as writer:
        async for page in pages(journal, source):
            for entry in page:
                if entry.record.seq <= length:
                    writer.copy(entry)
                    await writer.keep_from(info.incarnation, entry.record)


class Gate:
    """Holds a tool or a script until the test lets it go."""

    def __init__(self):
        self.reached = trio.Event()
        self.opened = trio.Event()

    async def __call__(self):
        self.reached.set()
        await self.opened.wait()


async def crash_at(gate, opening, start):
    """Open a runtime, begin something, and cut it all off once the gate is reached."""
    with trio.CancelScope() as scope:
        async with opening as runtime:
            await start(runtime)
            await gate.reached.wait()
            scope.cancel()


def relaying(first):
    """A model that makes one call, and then answers with its result."""
    return ScriptedModel(lambda prompt: prompt.last.text if prompt.replies else first)
