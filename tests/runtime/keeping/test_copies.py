"""No copy of a session runs a call that was meant for another."""

import pytest
import trio

import wakeline
from tests.rig import until
from tests.runtime.debugging.scenes import clerk, exported, imported
from wakeline.testing import call


@pytest.fixture
def refunds():
    return []


@pytest.fixture
def agent(refunds):
    @wakeline.tool(approval=True)
    async def refund(password: str) -> None:
        """Refund."""
        refunds.append(password)

    return clerk([call("refund", password="Tr0ub4dor-3x"), "Done."], tools=[refund])


async def export_approved(open_with, agent, **options):
    """The approval is unread. The journal is left empty."""
    async with open_with(agent) as runtime:
        [asked] = (await runtime.session("s").run("Go")).pending
    async with open_with() as runtime:
        await runtime.session("s").approve(asked.id)
        data = await exported(runtime.journal, "s", **options)
        await runtime.delete("s")
    return data


async def test_an_export_that_is_imported_again_under_any_name_is_a_fork(open_with, agent, refunds):
    data = await export_approved(open_with, agent)
    async with open_with(agent) as runtime:
        for name in "a", "b", None:
            [id] = await imported(runtime.journal, data, id=name)
            await runtime.session(id).wait()
        assert [info.overview.tally.attempts for info in await runtime.sessions()] == [0, 0, 2]
    assert refunds == ["Tr0ub4dor-3x"]


async def test_a_redacted_call_never_runs(open_with, agent, refunds, caplog):
    data = await export_approved(open_with, agent, redact=True)
    async with open_with(agent) as runtime:
        await imported(runtime.journal, data, wake=True)
        assert (await runtime.session("s").run("And now?")).text == "Done."
    assert refunds == [] and "its open calls will not run" in caplog.text


@pytest.mark.parametrize("is_reused", [False, True])
async def test_a_session_that_is_deleted_as_it_is_forked_leaves_no_fork(
    open_with, monkeypatch, is_reused
):
    async def read_then_delete(*arguments):
        monkeypatch.undo()
        page = await runtime.journal.read(*arguments)
        await runtime.delete("s")
        if is_reused:
            await runtime.session("s").run("Another")
        return page[:-2]

    async with open_with(clerk("Hi.", instructions="Help.")) as runtime:
        await runtime.session("s").run("Hi")
        monkeypatch.setattr(runtime.journal, "read", read_then_delete)
        with pytest.raises(wakeline.UnknownSession):
            await runtime.session("s").fork(id="branch")
        assert [info.id for info in await runtime.sessions()] == ["s"] * is_reused


async def test_a_caller_does_not_wait_on_a_session_that_reuses_the_id(open_with, monkeypatch):
    async def wait():
        with pytest.raises(wakeline.UnknownSession):
            await caller.session("s", "clerk").run("Hi")

    async def heads(sessions):
        await replaced.wait()
        return await worker.journal.heads(sessions)

    replaced = trio.Event()
    async with open_with() as caller, open_with(clerk("Hi.")) as worker:
        monkeypatch.setattr(caller.journal, "heads", heads)
        with trio.fail_after(20):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(wait)
                await until(worker.session("s"), "session_opened")
                await trio.sleep(0.1)
                await worker.delete("s")
                await worker.session("s").run("Another")
                replaced.set()
