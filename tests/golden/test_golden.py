"""What was stored in a released format must open, whole, in every later release."""

import json
import shutil

import pytest

from tests.golden.make import FOLDER, Stage
from tests.rig import of_kind
from wakeline.debugging import request_body
from wakeline.keeping import verify
from wakeline_journal.records.codec import FORMAT, KINDS


@pytest.fixture(params=range(1, FORMAT + 1))
def version(request, db):
    shutil.copyfile(FOLDER / f"format-{request.param}.sqlite", db)
    return request.param


async def test_it_verifies_and_gives_its_exact_requests(version, open_with):
    sent = json.loads((FOLDER / f"format-{version}.requests.json").read_text())
    async with open_with(readonly=True) as runtime:
        assert [found.problem async for found in verify(runtime.journal)] == [None] * 3
        kinds, rebuilt = set(), set()
        for info in await runtime.sessions():
            records = await runtime.session(info.id).records()
            kinds |= {record.kind for record in records}
            for called in of_kind(records, "model_called"):
                rebuilt.add((await request_body(runtime.journal, info.id, called.seq)).decode())
    assert rebuilt == set(sent)
    assert version < FORMAT or kinds == KINDS.keys()


async def test_its_waiting_session_goes_on(version, open_with):
    stage = Stage()
    async with open_with(stage.agent()) as runtime:
        [pending] = await runtime.pending(where={"tenant": "acme"})
        session = runtime.session(pending.session)
        await session.approve(pending.id)
        assert (await session.run("Unread.", id="unread")).text == "Done."
    assert not [refusal for model in stage.models for refusal in model.refusals]
