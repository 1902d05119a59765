"""What was stored in a released format must open, whole, in every later release."""

import json
import shutil

import pytest
import trio
from trio.testing import MockClock

from tests.golden.make import FOLDER, Stage, main
from tests.rig import of_kind
from wakeline.debugging import request_body
from wakeline.keeping import verify
from wakeline_journal.records import KINDS
from wakeline_journal.records.codec import FORMAT

RELEASED = [1]


@pytest.fixture(params=sorted({*RELEASED, FORMAT}))
def version(request, db):
    """A format that is not released yet has no files, and is written afresh."""
    if request.param in RELEASED:
        shutil.copyfile(FOLDER / f"format-{request.param}.sqlite", db)
        shutil.copyfile(FOLDER / f"format-{request.param}.requests.json", db.with_suffix(".json"))
    else:
        bodies = trio.run(main, db, clock=MockClock(autojump_threshold=0))
        db.with_suffix(".json").write_text(json.dumps(bodies))
    return request.param


@pytest.mark.parametrize("readonly", [True, False])
async def test_it_verifies_and_gives_its_exact_requests(version, db, open_with, readonly):
    before = db.read_bytes()
    async with open_with(readonly=readonly) as runtime:
        assert [found.problem async for found in verify(runtime.journal)] == [None] * 3
        kinds, rebuilt = set(), set()
        for info in await runtime.sessions():
            records = await runtime.session(info.id).records()
            kinds |= {record.kind for record in records}
            for called in of_kind(records, "model_called"):
                rebuilt.add((await request_body(runtime.journal, info.id, called.seq)).decode())
        ticket = await runtime.session("ticket").info()
        assert (await runtime.journal.cursors("ticket"))["auditor"] == ticket.seq
    assert rebuilt == set(json.loads(db.with_suffix(".json").read_text()))
    assert version < FORMAT or kinds == KINDS.keys()
    assert not readonly or db.read_bytes() == before


async def test_its_waiting_session_goes_on(version, open_with):
    stage = Stage()
    async with open_with(stage.agent()) as runtime:
        [pending] = await runtime.pending(where={"tenant": "acme"})
        session = runtime.session(pending.session)
        await session.approve(pending.id)
        assert (await session.run("Unread.", id="unread")).text == "Done."
    assert not [refusal for model in stage.models for refusal in model.refusals]
